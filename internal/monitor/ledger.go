package monitor

import (
	"slices"

	"llmtop/internal/sample"
)

// ledger counts each generated token once, from two partial sources. Slots are
// live, but miss a request that begins and ends between two readings; the
// counter has every finished request, but only at its end, and none that was cancelled.
type ledger struct {
	tracks []track
	// owed are counted requests that ended just after the counter was read.
	owed []int64
	// carry is what the counter's rounding has left over.
	carry float64
}

// track is the request that a slot holds, or last held.
type track struct {
	sample.Slot
	// counted is how many of its tokens are in the totals.
	counted int64
	// readings is how often it was seen generating.
	readings int
	// waiting is set while Decoded is still the last request's.
	waiting bool
	// afterLong says that the last request was too long to fit between two readings.
	afterLong bool
}

// progress is what one slot did between two readings.
type progress struct {
	tokens int64
	// steady is set when one request generated throughout.
	steady bool
	// computed and cached are prompt tokens, and prompting is set when one prompt took all that time.
	computed, cached int64
	prompting        bool
	// ended holds the counted tokens of the requests that left the slot, less cancelled ones.
	ended []int64
	// hasty is set when requests came faster than readings, so that others can have gone unseen.
	hasty bool
}

func (t *track) phase() Phase {
	switch {
	case !t.Busy:
		return PhaseIdle
	case t.waiting || t.Decoded == 0:
		return PhasePrompt
	}
	return PhaseDecode
}

// begin takes the first reading, whose tokens are from before our time.
func (l *ledger) begin(slots []sample.Slot) {
	*l = ledger{}
	for _, s := range slots {
		t := track{Slot: s, counted: s.Decoded, readings: 2, waiting: s.Stale, afterLong: true}
		if s.Stale {
			t.counted = 0
		}
		l.tracks = append(l.tracks, t)
	}
}

// advance takes the next reading. With a counter, requests never seen running are left to it.
func (l *ledger) advance(slots []sample.Slot, counter bool) []progress {
	tracks := make([]track, len(slots))
	steps := make([]progress, len(slots))
	for i, s := range slots {
		if i < len(l.tracks) && l.tracks[i].ID == s.ID {
			tracks[i] = l.tracks[i]
		}
		steps[i] = tracks[i].advance(s, counter)
	}
	l.tracks = tracks
	return steps
}

func (t *track) advance(s sample.Slot, counter bool) progress {
	if s.Task == nil {
		p := progress{}
		if t.Busy {
			p.ended = []int64{t.counted}
		}
		*t = track{Slot: s}
		return p
	}
	if t.Task == nil || *t.Task != *s.Task {
		return t.replace(s, counter)
	}
	var p progress
	if !t.Busy {
		t.Slot = s
		return p
	}
	was := t.phase()
	// A count that has not moved is still the old one, unless an equal request can have run.
	t.waiting = t.waiting && (s.Stale || s.Decoded == t.Decoded && (s.Busy || counter || t.afterLong))
	if s.Busy && s.Decoded < t.counted { // what was counted was the old request's after all
		t.counted, was = 0, PhasePrompt
	}
	p.computed, p.cached = rise(t.Computed, s.Computed), rise(t.Cached, s.Cached)
	t.Slot = s
	t.count(&p)
	p.steady = was == PhaseDecode && s.Busy
	p.prompting = was == PhasePrompt && t.phase() == PhasePrompt
	return p
}

// replace follows a slot to a new request.
func (t *track) replace(s sample.Slot, counter bool) progress {
	p := progress{hasty: t.Busy || !s.Busy}
	long := t.readings > 1 || (t.waiting && t.afterLong)
	old := s.Stale
	switch {
	case s.Decoded == 0 || old:
	case t.Busy: // a new request cannot have passed a long one so soon
		old = long && s.Decoded >= t.Decoded
	case s.Busy: // after a cancelled request, nothing marks the count as old
		old = t.Cut && s.Decoded == t.Decoded
	default:
		old = long && s.Decoded == t.Decoded
	}
	if t.Busy {
		if old && !t.waiting && s.Decoded >= t.counted { // the old request's last tokens
			p.tokens, t.counted = s.Decoded-t.counted, s.Decoded
		}
		p.ended = append(p.ended, t.counted)
	}
	p.computed, p.cached = rise(new(int64), s.Computed), rise(new(int64), s.Cached)
	*t = track{Slot: s, waiting: old, afterLong: long}
	if s.Busy || s.Cut || !counter {
		t.count(&p)
	}
	return p
}

func (t *track) count(p *progress) {
	if !t.waiting && t.Decoded > t.counted {
		p.tokens += t.Decoded - t.counted
		t.counted = t.Decoded
	}
	if t.phase() == PhaseDecode {
		t.readings++
	}
	if !t.Busy && !t.Cut {
		p.ended = append(p.ended, t.counted)
	}
}

// settle returns the part of the counter's growth that the slots did not show.
func (l *ledger) settle(grown, step float64, ended []int64) float64 {
	left := grown + l.carry
	take := func(counted int64) bool {
		fits := float64(counted) <= left+step
		if fits {
			left -= float64(counted)
		}
		return fits
	}
	slices.Sort(ended)
	slices.Reverse(ended)
	ended = slices.DeleteFunc(ended, take)
	for _, counted := range l.owed { // one that does not show now was cancelled
		take(counted)
	}
	l.owed, l.carry = ended, 0
	if left <= step {
		l.carry = left
		return 0
	}
	return left
}
