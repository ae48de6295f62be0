package monitor

import (
	"slices"
	"time"

	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

const (
	stallAfter = time.Minute
	// A server that takes this much of a core is working, whatever it shows.
	workingPercent = 20
	// Older llama-servers are polled at most this often, however short the interval.
	slowestPace = 1250 * time.Millisecond
	// An idle server answers well within this.
	idleAnswer = 300 * time.Millisecond
)

// meter works out a model's state from its requests and from how quickly its server answers.
type meter struct {
	runner *requests.Runner
	totals *totals
	// resumedIDs are those that requests had under the last collector, by task.
	resumedIDs map[int64]string
	// last is the latest reading that was taken.
	last   *sample.Activity
	lastAt time.Duration
	// fresh says that the model was loaded while llmtop watched, so its counters count from zero.
	fresh bool
	// broken says that readings have failed since the last.
	broken bool
	// slept says that the counters may have begun again without a restart.
	slept   bool
	problem string

	asking  bool
	askedAt time.Duration
	// progressAt is when work last moved, or none was held.
	progressAt time.Duration
	// unlogged is set while it has requests that no log tells of.
	unlogged bool

	shown rates
}

// rates are the figures of a model's last round.
type rates struct {
	requests.Rates
	prompts          requests.Prompts
	measured, worked bool
	// blocked is set while an answer is overdue.
	blocked, stalled bool
	// ran is how many requests ran in it, where a log tells of them all.
	ran int64
}

// ask notes that a poll was sent. The server's delay is counted from here.
func (m *meter) ask(at time.Duration) { m.asking, m.askedAt = true, at }

func (m *meter) interrupt() {
	m.runner.Interrupt()
	m.broken, m.asking, m.shown = true, false, rates{}
}

// read takes a reading, and reports whether it shows that the server restarted.
func (m *meter) read(a *sample.Activity, at time.Duration) (restarted bool) {
	m.problem = a.Problem
	if a.Problem != "" {
		m.totals.missed = m.totals.missed || a.Missed
		m.interrupt()
		return false
	}
	// Older builds answer between batches, so a late answer shows that one has ended.
	batchEnded := m.asking && at-m.askedAt > time.Second
	if batchEnded || a.Quiet || m.last == nil || running(m.last) == 0 {
		m.progressAt = at
	}
	m.asking, m.broken, m.lastAt = false, false, at
	restarted = m.runner.Read(a, at) && !m.slept
	if !a.Quiet {
		m.last, m.slept = a, false
	}
	return restarted
}

// closeRound takes the tracker's round. One with no reading keeps the last rates, until the next is overdue.
func (m *meter) closeRound(round requests.Round, now, interval time.Duration, working bool) {
	patience := slowestPace
	if working && m.last != nil && running(m.last) == 0 { // its last word, "idle", no longer holds
		patience = idleAnswer
	}
	blocked := m.asking && now-m.askedAt > patience
	stale := now-m.lastAt > 3*max(interval, slowestPace) || now < m.lastAt
	switch {
	case round.Rates != nil:
		m.shown = rates{Rates: *round.Rates, measured: true, worked: round.Worked}
		if m.runner.Logged() {
			m.shown.ran = m.running() + int64(len(round.Ended))
		}
	case blocked || stale:
		m.shown = rates{blocked: blocked, worked: round.Worked}
	default:
		m.shown.FirstTokenMs, m.shown.blocked = nil, false
		m.shown.worked = m.shown.worked || round.Worked
	}
	m.shown.prompts = round.Prompts
	hadRequests := m.unlogged || len(round.Ended) > 0 || m.runner.Untold()
	m.unlogged = hadRequests && !m.runner.Logged()

	held := m.shown.blocked || m.running() > 0
	// A long prompt shows no progress on most builds.
	unseen := m.shown.blocked || m.last == nil || m.prompting()
	cannotShow := unseen && !m.shown.blocked && !showsPrompts(m.last)
	worksUnseen := unseen && working
	if round.Moved || !held || worksUnseen || cannotShow {
		m.progressAt = now
	}
	m.shown.stalled = held && now-max(m.progressAt, 0) >= stallAfter
}

// running is the number of requests in its slots. The log is read after the slots, so it is preferred.
func (m *meter) running() int64 {
	switch {
	case m.runner.Logged():
		return m.runner.Running()
	case m.last != nil:
		return running(m.last)
	}
	return 0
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

func (m *meter) prompting() bool {
	if len(m.last.Slots) == 0 {
		return running(m.last) > 0
	}
	return slices.ContainsFunc(m.runner.Slots(), func(s requests.Slot) bool { return s.State == requests.Prompt })
}

func showsPrompts(a *sample.Activity) bool {
	return a != nil && (a.SlotSteps != nil || a.Generated != nil || anyHeld(a.Slots))
}

func anyHeld(slots []sample.Slot) bool {
	return slices.ContainsFunc(slots, func(s sample.Slot) bool { return s.Held != nil })
}
