package schedule

import "time"

const (
	// IdleBeforeGaps is how long a model is read every round after its last work, although that keeps it awake.
	IdleBeforeGaps = 5 * time.Minute
	// Doubled, this is a little over each of the idle times that people set: 30 s, and 1, 2, 5, 10 and 20 minutes.
	firstGap = 38 * time.Second
	// A model that stays awake through a gap this long is taken never to sleep.
	longestGap = 20 * time.Minute
)

// History is what a model's readings have shown so far.
type History struct {
	// FirstReadAt and ReadAt are when the first and the latest reading ended.
	FirstReadAt, ReadAt time.Time
	// Busy says that it held a request then, and Unsure that it takes another reading to know.
	Busy, Unsure bool
	// Failures counts the readings in a row that the server failed.
	Failures int
	// WorkedAt is when it was last seen to have worked.
	WorkedAt time.Time
	// SilentAt is the last time at which it had been idle, or left alone for the silence that its manners ask.
	SilentAt time.Time
	// Gap is how long it is left alone after the latest reading, if readings keep it awake.
	Gap time.Duration
	// SleptIn is the gap in which it last fell asleep, and NeverSleeps is set once the longest has passed in vain.
	SleptIn     time.Duration
	NeverSleeps bool
}

// Outcome is what one reading showed.
type Outcome struct {
	// Worked says that it is busy, or has done something since the reading before.
	Busy, Worked, Unsure, Failed bool
}

// BeforeReading is the history of a model that is about to be asked, and that needs such a silence.
func (h History) BeforeReading(silence time.Duration, now time.Time) History {
	if !h.Busy || now.Sub(h.ReadAt) >= silence {
		h.SilentAt = now
	}
	return h
}

// AfterReading is the history with one more reading, which ended now.
func (h History) AfterReading(o Outcome, now time.Time) History {
	gapPassed := h.Gap > 0 && now.Sub(h.ReadAt) >= h.Gap
	switch {
	case h.FirstReadAt.IsZero():
		h.FirstReadAt, h.WorkedAt = now, now
	case o.Worked || o.Failed:
		h.WorkedAt, h.Gap = now, 0
	case h.NeverSleeps || now.Sub(h.WorkedAt) < IdleBeforeGaps:
	case h.Gap == 0:
		h.Gap = max(firstGap, h.SleptIn)
	case gapPassed && h.Gap >= longestGap:
		h.Gap, h.NeverSleeps = 0, true
	case gapPassed:
		h.Gap *= 2
	}
	h.ReadAt, h.Busy, h.Unsure = now, o.Busy, o.Unsure || o.Failed
	h.Failures++
	if !o.Failed {
		h.Failures = 0
	}
	return h
}

// AfterSleep is the history of a model that was found asleep. Only work wakes it, so it is then read at once.
func (h History) AfterSleep() History {
	if h.Gap > 0 {
		h.SleptIn = h.Gap
	}
	h.Gap, h.NeverSleeps, h.Busy, h.Unsure = 0, false, false, true
	return h
}

// Postponed asks for a reading, in place of one that was put off.
func (h History) Postponed() History {
	h.Unsure = true
	return h
}

// Renewed ends any gap and any wait after failures, and asks for a reading.
func (h History) Renewed(now time.Time) History {
	h.WorkedAt, h.Gap, h.Failures, h.Unsure = now, 0, 0, true
	return h
}
