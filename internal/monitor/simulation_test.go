package monitor_test

import (
	"math"
	"math/rand/v2"
	"time"

	"llmtop/internal/sample"
)

// This file is a llama-server in virtual time. It behaves as the real builds were
// seen to, and shares no code with the tracker, so its counts are the truth.

// generation is a way in which builds behave.
type generation int

const (
	// Build 5649 logs each prompt's length, with no times. An idle slot keeps its count, also into the next prompt.
	build5649 generation = iota
	// Build 9222 stamps its lines, and logs no prompt's length.
	build9222
	// Build 11669 shows what a slot holds, zeroes an idle slot's counts, and counts cancelled requests.
	build11669
	// Ollama 0.40 is that with one slot, a queue of its own, and a log with no times that has the prompt's length.
	ollama040
)

func (g generation) zeroes() bool  { return g >= build11669 }
func (g generation) stamps() bool  { return g == build9222 || g == build11669 }
func (g generation) verbose() bool { return !g.stamps() }

// traffic is what the callers do. Each waits for its reply, thinks, and asks again.
type traffic struct {
	users, slots int
	// reply and prompt are ranges of tokens, and think of milliseconds.
	reply, prompt, think [2]int
	// cancel is the share of replies that their callers give up on.
	cancel float64
	// limited callers ask for just the tokens that they get, as tests do. Others leave the end to the model.
	limited, embed bool
	// crowded is a machine with other work: the server's speed swings, and it goes on between two questions of one reading.
	crowded bool
}

type simRequest struct {
	user                    int
	task                    int64
	prompt, reply, giveUp   int64
	computed, generated     int64
	arrived, began, replyAt time.Duration
	endedAt                 time.Duration
}

type simSlot struct {
	request *simRequest
	// These outlast the request.
	task                 *int64
	decoded, held, limit int64
	more                 bool
	usedAt               time.Duration
}

type simulation struct {
	generation
	traffic
	random *rand.Rand

	now     time.Duration
	nextID  int64
	slots   []simSlot
	queue   []*simRequest
	asksAt  []time.Duration
	stopped bool
	// slowdown stretches the steps on a crowded machine.
	slowdown float64

	// lines are the log's, with the time of each.
	lines []sample.LogFact
	times []time.Duration
	// The counters of /metrics.
	finished, finishedSeconds, promptTokens, promptSeconds, slotSteps float64

	// The truth.
	generated, computed int64
	ended               []simRequest
}

const (
	simStep      = 12 * time.Millisecond
	simPerPrompt = 400 * time.Microsecond
	simBatch     = 2048
	never        = time.Duration(math.MaxInt64)
)

func newSimulation(g generation, load traffic, seed uint64, from time.Duration) *simulation {
	s := &simulation{generation: g, traffic: load, random: rand.New(rand.NewPCG(seed, 1))}
	s.slots = make([]simSlot, load.slots)
	for range load.users {
		s.asksAt = append(s.asksAt, from+time.Duration(s.random.IntN(1000))*time.Millisecond)
	}
	return s
}

func (s *simulation) between(r [2]int) int64 { return int64(r[0] + s.random.IntN(r[1]-r[0]+1)) }

func (s *simulation) takeID() int64 {
	s.nextID++
	return s.nextID - 1
}

func (s *simulation) log(f sample.LogFact) {
	s.lines, s.times = append(s.lines, f), append(s.times, s.now)
}

// runUntil works until the first break between two steps at or after a time.
func (s *simulation) runUntil(end time.Duration) {
	for s.now < end {
		s.admit()
		if s.step() {
			continue
		}
		next := end
		for _, at := range s.asksAt {
			if !s.stopped {
				next = min(next, at)
			}
		}
		s.now = max(s.now, next)
	}
}

func (s *simulation) admit() {
	for user, at := range s.asksAt {
		if at > s.now || s.stopped {
			continue
		}
		r := &simRequest{user: user, prompt: s.between(s.prompt), reply: s.between(s.reply), arrived: at}
		if s.random.Float64() < s.cancel {
			r.giveUp = 1 + s.random.Int64N(r.reply-1)
		}
		if s.generation != ollama040 {
			r.task = s.takeID()
		}
		s.asksAt[user], s.queue = never, append(s.queue, r)
	}
	for len(s.queue) > 0 {
		free := -1
		for i, slot := range s.slots {
			if slot.request == nil && (free < 0 || slot.usedAt < s.slots[free].usedAt) {
				free = i
			}
		}
		if free < 0 {
			return
		}
		s.launch(free, s.queue[0])
		s.queue = s.queue[1:]
	}
}

func (s *simulation) launch(id int, r *simRequest) {
	if s.generation == ollama040 {
		r.task = s.takeID()
	}
	slot := &s.slots[id]
	slot.request, slot.task, slot.limit, r.began = r, &r.task, 0, s.now
	if s.limited {
		slot.limit = r.reply
	}
	if s.zeroes() {
		slot.more, slot.held = true, 0
		// With a shared pool, a new request moves the idle slots' tokens to the prompt cache.
		for i := range s.slots {
			if s.slots[i].request == nil {
				s.slots[i].held = 0
			}
		}
	}
	s.log(sample.LogFact{Kind: sample.LogBegan, Slot: int64(id), Task: r.task})
	if s.verbose() {
		s.log(sample.LogFact{Kind: sample.LogPrompt, Slot: int64(id), Task: r.task, Tokens: r.prompt, Limit: 1 << 20})
		s.log(sample.LogFact{Kind: sample.LogCached, Slot: int64(id), Task: r.task})
	}
}

// step is one batch: a token for each reply, and as much of the prompts as fits.
func (s *simulation) step() (worked bool) {
	room, took := int64(simBatch), simStep+time.Duration(s.random.IntN(2000)-1000)*time.Microsecond
	for i := range s.slots {
		if r := s.slots[i].request; r != nil {
			tokens := min(room, r.prompt-r.computed)
			r.computed, s.computed, room = r.computed+tokens, s.computed+tokens, room-tokens
			took += time.Duration(tokens)*simPerPrompt + time.Millisecond
			worked = true
			s.slotSteps++
		}
	}
	if !worked {
		return false
	}
	s.takeID()
	if s.crowded {
		if s.slowdown == 0 || s.random.IntN(40) == 0 {
			s.slowdown = math.Pow(2, 6*s.random.Float64()-3)
		}
		took = time.Duration(float64(took) * s.slowdown)
	}
	s.now += took
	for i := range s.slots {
		if r := s.slots[i].request; r != nil {
			s.slots[i].held = r.computed + r.generated
			if r.computed == r.prompt {
				s.sample(i, r)
			}
		}
	}
	return true
}

// sample gives a request whose prompt is done its next token.
func (s *simulation) sample(id int, r *simRequest) {
	slot := &s.slots[id]
	if r.generated == 0 {
		r.replyAt = s.now
		if s.zeroes() || !s.embed {
			s.promptTokens += float64(r.prompt)
			s.promptSeconds += (s.now - r.began).Seconds()
		}
	}
	if s.embed {
		slot.more = true
		s.release(id, r)
		return
	}
	r.generated++
	s.generated++
	slot.decoded, slot.more = r.generated, r.generated < r.reply
	line := sample.LogFact{Slot: int64(id), Task: r.task, Tokens: r.generated, Ms: (s.now - r.replyAt).Seconds() * 1000}
	switch {
	case r.generated == r.reply:
		s.log(sample.LogFact{Kind: sample.LogPromptTimed, Slot: int64(id), Task: r.task, Tokens: r.prompt, Ms: (r.replyAt - r.began).Seconds() * 1000})
		line.Kind = sample.LogDecodeTimed
		s.log(line)
		s.release(id, r)
	case r.generated == r.giveUp:
		s.takeID()
		s.log(sample.LogFact{Kind: sample.LogCancelled, Task: r.task})
		s.release(id, r)
	case s.generation != build5649 && r.generated%200 == 100:
		line.Kind = sample.LogDecoded
		s.log(line)
	}
}

func (s *simulation) release(id int, r *simRequest) {
	slot := &s.slots[id]
	if r.generated == r.reply || s.zeroes() {
		s.finished += float64(r.generated)
		s.finishedSeconds += (s.now - r.replyAt).Seconds()
	}
	s.log(sample.LogFact{Kind: sample.LogReleased, Slot: int64(id), Task: r.task, Tokens: slot.held})
	if s.generation == ollama040 {
		s.log(sample.LogFact{Kind: sample.LogAnswered, Status: 200, Ms: (s.now - r.arrived).Seconds() * 1000})
	}
	if s.zeroes() {
		slot.decoded = 0
	}
	slot.request, slot.usedAt, r.endedAt = nil, s.now, s.now
	s.asksAt[r.user] = s.now + time.Duration(s.between(s.think))*time.Millisecond
	s.ended = append(s.ended, *r)
}

// poll is a reading. Each endpoint that is asked takes a task id.
func (s *simulation) poll(slots, metrics bool) *sample.Activity {
	var a sample.Activity
	if metrics {
		s.readMetrics(&a)
	}
	if s.crowded {
		s.runUntil(s.now + time.Duration(s.random.IntN(200))*time.Millisecond)
	}
	if slots {
		a.Slots = s.readSlots()
	}
	return &a
}

func (s *simulation) readMetrics(a *sample.Activity) {
	s.takeID()
	var running int64
	for _, slot := range s.slots {
		if slot.request != nil {
			running++
		}
	}
	a.Finished, a.FinishedSeconds, a.SlotSteps = &sample.Counter{Value: s.finished}, new(s.finishedSeconds), new(s.slotSteps)
	a.Prompt, a.PromptSeconds = new(s.promptTokens), new(s.promptSeconds)
	a.Running, a.Queued = &running, new(int64(len(s.queue)))
	if s.zeroes() {
		a.PromptCached = new(0.0)
	}
}

func (s *simulation) readSlots() (all []sample.Slot) {
	s.takeID()
	for i, slot := range s.slots {
		busy := slot.request != nil
		shown := sample.Slot{ID: int64(i), Busy: busy, Context: 1 << 20}
		if slot.task != nil {
			shown.Task, shown.Decoded, shown.Limit = new(*slot.task), slot.decoded, slot.limit
			shown.Stale, shown.Cut, shown.Replied = busy && !slot.more && slot.decoded > 0, !busy && slot.more, !busy && !slot.more
		}
		if slot.task != nil && s.zeroes() {
			shown.Held, shown.Computed, shown.Cached = new(slot.held), new(int64(0)), new(int64(0))
			if busy {
				shown.Computed = new(slot.request.computed)
			}
		}
		all = append(all, shown)
	}
	return all
}

// readLog returns the new lines. Where they have no times, all bear that of the file's last change.
func (s *simulation) readLog() *sample.Log {
	log := &sample.Log{Facts: s.lines}
	for i := range log.Facts {
		at := s.times[i]
		if !s.stamps() {
			at, log.Facts[i].Vague = s.times[len(s.times)-1], true
		}
		log.Facts[i].AgoMs = (s.now - at).Milliseconds()
	}
	s.lines, s.times = nil, nil
	return log
}
