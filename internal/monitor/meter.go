package monitor

import (
	"time"

	"llmtop/internal/sample"
)

// meter turns one model's activity readings into work done.
type meter struct {
	totals *totals
	ledger ledger
	last   *sample.Activity
	lastAt time.Duration
	// fresh says that the first reading's counters began under our eyes.
	fresh bool
	// broken says that the time since the last reading was not watched, so it gives no rate.
	broken bool
	// slept says that the counters may have begun again without a restart.
	slept   bool
	problem string
	// onlyPrompts says, where no slots tell, that no running request has had its first token.
	onlyPrompts bool

	asking  bool
	askedAt time.Duration
	// progressAt is when work last moved or none was held; promptFrom, when no prompt was under way.
	progressAt, promptFrom time.Duration
	prompts                promptClock

	open  work
	shown rates
}

// work is what was done in the readings of one round.
type work struct {
	span   time.Duration
	tokens float64
	// guessed is set when tokens is an estimate, and blind when they cannot be told.
	guessed, blind bool
	// streams is the number of requests that generated throughout, where slots do not tell.
	streams int64

	prompt, promptSeconds float64
	promptGuessed         bool
	firstTokens, waited   float64
	slots                 []slotWork
}

type slotWork struct {
	tokens int64
	span   time.Duration
}

// ask times the wait from the latest question: the pause before it is ours, not the server's.
func (m *meter) ask(at time.Duration) { m.asking, m.askedAt = true, at }

func (m *meter) interrupt() {
	m.broken, m.asking, m.open, m.shown = true, false, work{}, rates{}
}

// read takes a reading, and reports whether it shows that the server restarted.
func (m *meter) read(a *sample.Activity, at time.Duration) (restarted bool) {
	if m.problem = a.Problem; a.Problem != "" {
		m.totals.missed = m.totals.missed || a.Missed
		m.interrupt()
		return false
	}
	if m.asking && at-m.askedAt > time.Second { // it answers between batches, so one has ended
		m.progressAt = at
	}
	span := at - m.lastAt
	before, counts := m.last, m.last != nil && !m.broken && span > 0
	m.asking, m.broken, m.lastAt = false, false, at
	if a.Quiet {
		if m.progressAt, m.promptFrom = at, at; counts {
			m.open.span += span
			m.open.blind = m.open.blind || before.Generated == nil && before.Finished == nil && len(before.Slots) == 0
		}
		return false
	}
	restarted = before != nil && beganAgain(before, a)
	fromZero := restarted || before == nil && m.fresh
	switch {
	case fromZero:
		before, counts, m.ledger = zeroed(a), false, ledger{}
		m.progressAt, m.promptFrom = at, at
	case before == nil:
		before = a
		m.ledger.begin(a.Slots)
		m.progressAt, m.promptFrom = at, at
	}
	w := m.between(before, a, span)
	if w.tokens > 0 || w.prompt > 0 || a.Pace != nil || growth(before.SlotSteps, a.SlotSteps) > 0 || running(a) == 0 || running(before) == 0 {
		m.progressAt = at
	}
	if !m.prompting(a) {
		m.promptFrom = at
	}
	if counts {
		m.open.add(w)
	} else if fromZero && w.tokens > 0 {
		m.shown.worked = true
	}
	restarted = restarted && !m.slept
	m.last, m.slept = a, false
	return restarted
}

func beganAgain(before, a *sample.Activity) bool {
	if before.Instance != "" && a.Instance != "" && before.Instance != a.Instance {
		return true
	}
	if before.Finished != nil && a.Finished != nil && a.Finished.Value < before.Finished.Value {
		return true
	}
	// Task ids only grow, though the newest builds can forget an idle slot's.
	first, second := lastTask(before.Slots), lastTask(a.Slots)
	return fell(before.Generated, a.Generated) || fell(before.Prompt, a.Prompt) ||
		(a.Finished == nil && len(a.Slots) > 0 && second < first && !anyHeld(before.Slots))
}

func lastTask(slots []sample.Slot) int64 {
	last := int64(-1)
	for _, s := range slots {
		if s.Task != nil {
			last = max(last, *s.Task)
		}
	}
	return last
}

func anyHeld(slots []sample.Slot) bool {
	for _, s := range slots {
		if s.Held != nil {
			return true
		}
	}
	return false
}

// zeroed is the reading that a server would have given at its start.
func zeroed(a *sample.Activity) *sample.Activity {
	zero := new(0.0)
	return &sample.Activity{
		Generated: zero, Finished: &sample.Counter{}, SlotSteps: zero, Prompt: zero, PromptSeconds: zero, PromptCached: zero,
		Drafted: zero, DraftAccepted: zero, Preemptions: zero, FirstTokens: zero, FirstTokenSeconds: zero, Instance: a.Instance,
	}
}

func running(a *sample.Activity) int64 {
	if len(a.Slots) == 0 && a.Running != nil {
		return *a.Running
	}
	var n int64
	for _, s := range a.Slots {
		if s.Busy {
			n++
		}
	}
	return n
}

func (m *meter) prompting(a *sample.Activity) bool {
	for i := range m.ledger.tracks {
		if m.ledger.tracks[i].phase() == PhasePrompt {
			return true
		}
	}
	return len(a.Slots) == 0 && running(a) > 0
}

// between works out what was done from one reading to the next, and adds it to the totals.
func (m *meter) between(before, a *sample.Activity, span time.Duration) work {
	w := work{span: span, firstTokens: growth(before.FirstTokens, a.FirstTokens), waited: growth(before.FirstTokenSeconds, a.FirstTokenSeconds)}
	if n := running(a); n == running(before) && len(a.Slots) == 0 {
		w.streams = n
	}
	steps := m.ledger.advance(a.Slots, a.Finished != nil)
	m.countGenerated(before, a, steps, &w)
	m.countPrompt(before, a, steps, &w)
	t := m.totals
	for _, c := range []struct {
		total         **float64
		before, after *float64
	}{
		{&t.cached, before.PromptCached, a.PromptCached},
		{&t.drafted, before.Drafted, a.Drafted},
		{&t.accepted, before.DraftAccepted, a.DraftAccepted},
		{&t.preemptions, before.Preemptions, a.Preemptions},
	} {
		if c.after != nil {
			add(c.total, growth(c.before, c.after))
		}
	}
	return w
}

func (m *meter) countGenerated(before, a *sample.Activity, steps []progress, w *work) {
	var finished float64
	if before.Finished != nil && a.Finished != nil {
		finished = growth(&before.Finished.Value, &a.Finished.Value)
	}
	switch {
	case a.Pace != nil:
		add(&m.totals.generated, growth(before.Generated, a.Generated))
		w.tokens, w.guessed, w.blind = growth(new(0.0), a.Pace.Tokens), true, a.Pace.Tokens == nil
		return
	case a.Generated != nil:
		w.tokens, w.guessed = growth(before.Generated, a.Generated), a.Estimated
		m.totals.estimated = m.totals.estimated || a.Estimated
	case len(a.Slots) > 0:
		var ended []int64
		w.slots = make([]slotWork, len(steps))
		for i, p := range steps {
			if w.tokens += float64(p.tokens); p.steady {
				w.slots[i] = slotWork{p.tokens, w.span}
			}
			ended = append(ended, p.ended...)
			m.totals.estimated = m.totals.estimated || p.hasty && a.Finished == nil
		}
		if a.Finished != nil {
			w.tokens += m.ledger.settle(finished, a.Finished.Step, ended)
		}
	case a.Finished != nil:
		add(&m.totals.generated, finished)
		// A prompt is booked at its first token; past six digits a short one may not show.
		unbooked := a.Prompt != nil && *a.Prompt < 1e6 && growth(before.Prompt, a.Prompt) == 0 && finished == 0
		if m.onlyPrompts = unbooked && (m.onlyPrompts || running(before) == 0); !m.onlyPrompts {
			w.fromSteps(before, a, finished)
		}
		return
	default:
		w.blind = true
		return
	}
	add(&m.totals.generated, w.tokens)
}

// fromSteps gives a speed where only finished requests are counted: a busy slot
// makes one token in each batch.
func (w *work) fromSteps(before, a *sample.Activity, finished float64) {
	// Embedding requests take batches too, and generate nothing.
	embedding := a.Finished.Value == 0 && before.Prompt != nil && *before.Prompt > 0 && growth(before.Prompt, a.Prompt) > 0
	switch {
	case running(before) == 0 && running(a) == 0:
		w.tokens = finished
	case before.SlotSteps == nil || a.SlotSteps == nil || embedding:
		w.blind = true
	default:
		w.tokens, w.guessed = growth(before.SlotSteps, a.SlotSteps), true
	}
}

func (m *meter) countPrompt(before, a *sample.Activity, steps []progress, w *work) {
	if a.Prompt != nil {
		w.prompt = growth(before.Prompt, a.Prompt)
		add(&m.totals.prompt, w.prompt)
		if w.promptSeconds = growth(before.PromptSeconds, a.PromptSeconds); a.PromptSeconds == nil {
			w.promptSeconds, w.promptGuessed = m.prompts.seconds(a, w), true
		} else if most := (m.lastAt - m.promptFrom).Seconds(); w.promptSeconds > most && most > 0 {
			// Older builds book a shared batch's time once for each slot.
			w.promptSeconds, w.promptGuessed = most, true
		}
		if w.prompt == 0 {
			w.promptSeconds, w.promptGuessed = 0, false
		}
		return
	}
	for i, p := range steps {
		if a.Slots[i].Computed == nil {
			continue
		}
		add(&m.totals.prompt, float64(p.computed))
		if a.Slots[i].Cached != nil {
			add(&m.totals.cached, float64(p.cached))
		}
		if p.prompting && p.computed > 0 {
			w.prompt, w.promptSeconds, w.promptGuessed = w.prompt+float64(p.computed), w.span.Seconds(), true
		}
	}
}

func (w *work) add(more work) {
	w.span += more.span
	w.tokens += more.tokens
	w.prompt += more.prompt
	w.promptSeconds += more.promptSeconds
	w.firstTokens += more.firstTokens
	w.waited += more.waited
	w.guessed, w.blind, w.promptGuessed = w.guessed || more.guessed, w.blind || more.blind, w.promptGuessed || more.promptGuessed
	w.streams, w.slots = more.streams, more.slots
}
