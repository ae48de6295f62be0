package monitor

import (
	"maps"
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/misses"
)

const (
	// A repeat that comes later than this after the last one is a new event.
	foldWithin = 15 * time.Minute
	// An event takes repeats for at most this long, so that a lasting problem still shows in each hour's list.
	foldFor   = time.Hour
	mostFolds = 256
)

// foldKey is the same for events that are repeats of each other. Those are folded into one event with a count.
type foldKey struct {
	kind         Kind
	model, cause string
}

// fold is an event, and the repeats that it stands for.
type fold struct {
	id          string
	first, last time.Time
	count       int
	// loss is the sum for a cache miss.
	loss misses.Loss
}

func (f *fold) closed(now time.Time) bool {
	return now.Sub(f.last).Abs() > foldWithin || now.Sub(f.first) > foldFor
}

// foldOf returns the event that a repeat is to be added to, or a new one.
func (s *server) foldOf(key foldKey) *fold {
	now := s.host.wall
	maps.DeleteFunc(s.folds, func(_ foldKey, f *fold) bool { return f.closed(now) })
	if s.folds == nil || len(s.folds) >= mostFolds {
		s.folds = map[foldKey]*fold{}
	}
	if s.folds[key] == nil {
		s.folds[key] = &fold{first: now}
	}
	s.folds[key].last = now
	return s.folds[key]
}

// raisedLately reports whether an event of that kind still takes repeats.
func (s *server) raisedLately(kind Kind) bool {
	for key, f := range s.folds {
		if key.kind == kind && !f.closed(s.host.wall) {
			return true
		}
	}
	return false
}

// raiseFolded raises an event, or raises it again with a higher count.
func (s *server) raiseFolded(key foldKey, repeats int, e Event) {
	f := s.foldOf(key)
	f.count += repeats
	e.Repeats = repeats
	e.ID, e.Time, e.Kind = f.id, f.first, key.kind
	e.ServerID, e.Model = new(s.id()), maybe.NonZero(key.model)
	if f.count > 1 {
		e.Count = f.count
	}
	f.id = s.host.raiseAgain(e)
}

// raiseAgain raises an event that keeps its kind. It replaces one with that id which no snapshot has had yet.
func (h *host) raiseAgain(e Event) (id string) {
	if e.ID == "" {
		return h.raise(e)
	}
	e.Was = new(e.Kind)
	if i := slices.IndexFunc(h.events, func(queued Event) bool { return queued.ID == e.ID }); i >= 0 {
		e.Was = h.events[i].Was
		e.Repeats += h.events[i].Repeats
		h.events = slices.Delete(h.events, i, i+1)
	}
	return h.raise(e)
}
