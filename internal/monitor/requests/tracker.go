package requests

import (
	"slices"
	"time"

	"llmtop/internal/sample"
)

// This many ended records are kept, so that a late line or reading about one does not open a second.
const keepClosed = 64

// Tracker follows the requests of one model. The zero value is ready.
type Tracker struct {
	// Fresh says that the model was loaded while llmtop watched, so its first reading counts from zero.
	Fresh bool

	// records are in flight, or ended in this round. closed ended before it.
	records, closed []*record
	numbered        int64

	// readings are applied at the round's end, after the log, which is more exact.
	readings []reading
	// latest is the newest reading, and applied the newest that has been gone through.
	latest, applied *sample.Activity
	readAt          time.Duration
	// watching is set while the time since readAt will count toward a rate.
	watching bool
	closedAt time.Duration

	slots []slot
	// generates is set once the model is known to make tokens. One that only embeds never does.
	generates bool
	speeds    speeds
	log       logState
	counter   counterState
	steps     stepState
	prompts   promptState
	handover  Handover

	work work
}

// reading is one look at a server.
type reading struct {
	*sample.Activity
	at time.Duration
	// span is the time since the one before; zero if that was not watched.
	span time.Duration
	// fromZero says that its counters began while llmtop watched, and restarted that the server has restarted.
	fromZero, restarted bool
}

// speeds are the last that were known.
type speeds struct {
	// step is the seconds from one token of a reply to the next, and prompt is in tokens a second.
	step, prompt float64
}

// record is a Record, with what the tracker needs to go on with it.
type record struct {
	Record
	// counted is how much of it is in the totals.
	counted tokenCounts
	// skipped is the part of its counted tokens that is not in the totals, as it came before watching began.
	skipped int64
	// adopted is set for one that goes on from an earlier tracker's count.
	adopted bool
	// inherited is set for one that was under way when watching began, until its count at that time is known.
	inherited bool
	// unlisted is set for one that counts, but gets no row.
	unlisted bool
	// late is set for one that the log told of only after the readings had counted its tokens.
	late bool
	// limit is the most tokens that its caller asked for, or zero.
	limit int64
	// latest is the last known count of its tokens, and when that was.
	latest struct {
		tokens int64
		at     time.Duration
	}
	progress progress
	slot     inSlot
	log      inLog
	// rated is how many of its tokens are in the rates that come from the log alone.
	rated   float64
	unrated bool
}

// Read takes a reading, and reports whether it shows that the server has restarted.
func (t *Tracker) Read(a *sample.Activity, at time.Duration) (restarted bool) {
	r := reading{Activity: a, at: at}
	if t.watching && at > t.readAt {
		r.span = at - t.readAt
	}
	t.log.clock.notePoll(a, at)
	t.readAt = at
	if !a.Quiet {
		r.restarted = t.latest != nil && beganAgain(t.latest, a)
		firstOfFresh := t.latest == nil && t.Fresh
		r.fromZero = r.restarted || firstOfFresh
		t.latest = a
	}
	if r.fromZero {
		r.span = 0
	}
	t.watching = t.latest != nil
	t.readings = append(t.readings, r)
	return r.restarted
}

// Interrupt says that readings have failed, so the time until the next gives no rate.
func (t *Tracker) Interrupt() {
	t.watching = false
	for i := range t.readings {
		t.readings[i].span = 0
	}
}

// Abandon ends the requests in flight as failed, as their server has gone.
func (t *Tracker) Abandon(at time.Duration) {
	for _, r := range t.records {
		if !r.State.Ended() {
			r.end(Failed, at)
		}
	}
}

func beganAgain(before, a *sample.Activity) bool {
	if before.Instance != "" && a.Instance != "" && before.Instance != a.Instance {
		return true
	}
	if before.Finished != nil && a.Finished != nil && a.Finished.Value < before.Finished.Value {
		return true
	}
	if fell(before.Generated, a.Generated) || fell(before.Prompt, a.Prompt) {
		return true
	}
	// Task ids only grow, but the newest builds can forget an idle slot's.
	showsTasks := a.Finished == nil && len(a.Slots) > 0
	forgotten := newestTask(a.Slots) < 0 && slices.ContainsFunc(before.Slots, func(s sample.Slot) bool { return s.Held != nil })
	return showsTasks && !forgotten && countsAnew(newestTask(before.Slots), newestTask(a.Slots))
}

// countsAnew reports whether task ids have gone back to their start. A small step back is no restart:
// requests that arrive together can take their slots in another order than they drew their ids.
func countsAnew(before, now int64) bool {
	const mostOvertaken = 16
	if now < 0 {
		return before >= 0
	}
	return now < before/2 && before-now > mostOvertaken
}

// newestTask is -1 where no slot was ever used.
func newestTask(slots []sample.Slot) int64 {
	newest := int64(-1)
	for _, s := range slots {
		if s.Task != nil {
			newest = max(newest, *s.Task)
		}
	}
	return newest
}

// apply goes through a reading.
func (t *Tracker) apply(r reading) {
	t.work.span += r.span
	t.work.read = true
	if r.Quiet {
		t.steps.rest(r)
		return
	}
	if r.restarted && !t.log.reloaded {
		t.restart(r.at)
	}
	t.log.reloaded = false
	before := t.applied
	switch {
	case r.fromZero:
		before, t.slots, t.counter, t.steps = zeroed(r.Activity), nil, counterState{}, stepState{}
		t.steps.ids.begin(nil)
	case before == nil:
		before = r.Activity
	}
	first := t.applied == nil && !r.fromZero
	t.applied = before
	seen := t.readSlots(r, first)
	t.countGenerated(before, r, seen)
	t.countPrompts(before, r, seen)
	t.countOthers(before, r)
	if len(r.Slots) > 0 {
		t.log.noteReading(newestTask(r.Slots), first)
	}
	t.applied = r.Activity
}

// restart forgets a run's requests, as the next has the same task ids.
func (t *Tracker) restart(at time.Duration) {
	t.Abandon(at)
	for _, r := range t.records {
		r.Task = noTask
	}
	t.closed = nil
	t.log = logState{follows: t.log.follows}
}

// noTask is the task of a request that its server gave no id, or that is of an earlier run.
const noTask = -1

// find returns nil for a task that has no record.
func (t *Tracker) find(task int64) *record {
	for _, list := range [][]*record{t.records, t.closed} {
		for _, r := range slices.Backward(list) {
			if r.Task == task {
				return r
			}
		}
	}
	return nil
}

// open starts the record of a request that took its slot at some time between two.
func (t *Tracker) open(slot, task int64, earliest, latest time.Duration) *record {
	t.numbered++
	slack := max(0, latest-earliest) / 2
	r := &record{Record: Record{Number: t.numbered, Slot: slot, Task: task, State: Prompt, Began: latest - slack, Slack: slack}}
	t.records = append(t.records, r)
	return r
}

func (r *record) end(state State, at time.Duration) {
	r.State, r.Ended = state, max(at, r.Began)
}

// promptKnown reports whether the prompt's length is the server's own figure.
func (r *record) promptKnown() bool { return r.Prompt != nil && !r.Guessed.Prompt }

// generated notes how many tokens a request has made, which can be fewer than was thought.
func (t *Tracker) generated(r *record, tokens int64) {
	if r.inherited {
		r.skipped += tokens - r.counted.generated
		r.inherited, r.counted.generated, r.rated = false, tokens, float64(tokens)
	}
	if !r.late {
		t.work.generated += float64(tokens - r.counted.generated)
	}
	r.counted.generated, r.Generated = tokens, &tokens
	if tokens > 0 {
		t.generates = true
		if r.State == Prompt {
			r.State = Decode
		}
	}
}

// InFlight returns the requests that have not ended, oldest first.
func (t *Tracker) InFlight(now time.Duration) (list []Record) {
	for _, r := range t.records {
		if !r.State.Ended() && !r.unlisted {
			list = append(list, t.describe(r, now))
		}
	}
	return list
}

// Logged reports whether the server's log tells of each request.
func (t *Tracker) Logged() bool { return t.log.follows }

// Untold reports whether a request has been in flight for some readings with no word of it in a log.
func (t *Tracker) Untold() bool {
	return slices.ContainsFunc(t.records, func(r *record) bool { return !r.log.began && r.slot.busy > 1 })
}

// Running is the number of requests in flight.
func (t *Tracker) Running() (n int64) {
	for _, r := range t.records {
		if !r.State.Ended() {
			n++
		}
	}
	return n
}
