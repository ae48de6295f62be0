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
