package requests

import (
	"math"
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// This file tells which of a server's runners wrote a line of the log that they share.

func (rs *Runners) applyRequestLine(f fact) {
	var owner *Runner
	var request *record
	for _, r := range rs.list {
		found := r.find(f.Task)
		if found == nil || !r.canWrite(f) {
			continue
		}
		// Two runners can be at the same task. The line is then of the one that is still at work.
		if request == nil || found.outlasts(request) {
			owner, request = r, found
		}
	}
	if f.Kind == sample.LogCancelled {
		if owner == nil && len(rs.list) == 1 {
			owner = rs.list[0]
		}
		if owner != nil {
			owner.log.clock.taken++
		}
		if request == nil && !f.old {
			rs.unstarted = keep(rs.unstarted, f)
		}
	}
	if request == nil || slices.Contains(owner.closed, request) {
		return
	}
	owner.applyLine(request, f)
	if f.Kind == sample.LogPrompt {
		if cut := take(&rs.cuts, func(c fact) bool { return c.Limit == f.Tokens }); cut != nil {
			request.CutFrom = cut.Tokens
		}
	}
}

// canWrite is false where a line names the port of another.
func (r *Runner) canWrite(f fact) bool { return f.Port == 0 || f.Port == r.Port }

// outlasts reports whether another request had ended by this one's last line.
func (r *record) outlasts(other *record) bool {
	if !other.log.released {
		return false
	}
	return !r.log.released || r.log.lineNumber > other.log.lineNumber
}

// writerOf finds the runner that began a request. Each counts its own task ids, so the one whose count is nearest is it.
func (rs *Runners) writerOf(f fact, now time.Duration) *Runner {
	var best *Runner
	least := math.Inf(1)
	for _, r := range slices.Backward(rs.list) {
		over := r.gone && r.log.newest != nil && f.Task <= r.log.newest.Task
		if over || r.nameless || !r.canWrite(f) {
			continue
		}
		if distance := r.distanceTo(f); distance < least {
			best, least = r, distance
		}
	}
	if best == nil {
		best = rs.add(f.Port, now)
		best.old = f.old
	}
	return best
}

func (r *Runner) distanceTo(f fact) float64 {
	const unlikely, impossible = 1e6, 1e13
	known, next := int64(-1), 0.0
	if newest := r.log.newest; newest != nil {
		known, next = newest.Task, float64(newest.Task+1+maybe.Value(newest.Generated))
	}
	distance := 0.0
	if r.latest != nil && len(r.latest.Slots) > 0 {
		shown := newestTask(r.latest.Slots)
		holdsIt := func(s sample.Slot) bool { return s.ID == f.Slot && s.Task != nil && *s.Task == f.Task }
		switch {
		case f.Task > known && slices.ContainsFunc(r.latest.Slots, holdsIt):
			return 0
		case shown < f.Task: // unless it came after the reading
			distance, next = 5, max(next, float64(shown))
		case known < 0 && !r.Fresh:
			next = float64(f.Task)
		}
	}
	distance += 1 + math.Abs(float64(f.Task)-next)
	switch {
	case f.Task <= known:
		distance += impossible
	case r.loading, r.old && !r.listed && !f.old:
		distance += unlikely
	case r.gone:
		distance += 10
	}
	return distance
}
