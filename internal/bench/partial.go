package bench

import (
	"slices"
	"sync"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/text/format"
)

const (
	// worthKeeping is how many requests make part of a step worth keeping.
	worthKeeping = 30
	saveEvery    = 5 * time.Second
)

// requestLog holds the requests of a step under way.
type requestLog struct {
	mu       sync.Mutex
	requests []record.Request
}

func (l *requestLog) add(r record.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requests = append(l.requests, r)
}

func (l *requestLog) sorted() []record.Request {
	l.mu.Lock()
	all := slices.Clone(l.requests)
	l.mu.Unlock()
	slices.SortStableFunc(all, func(a, b record.Request) int { return a.Started.Compare(b.Started) })
	return all
}

// cutShort summarises a step that has not reached its end. It is worth keeping if it has failures, or many requests.
func (s *subject) cutShort(step record.Step, from, to time.Time) (part record.Step, worth bool) {
	step.Subject, step.Series = s.name, s.server.view.series(s.name.Model, from, to)
	step.Summary = summary.Of(step)
	step.Notes = append(doubts(step), note(record.NoteCutShort, "the step has only its first %s, so it has no throughput", format.Plural(len(step.Requests), "request")))
	// It has no wall time, so a step that it joined would lose its throughput.
	joinsEarlier := s.out.round > 1 || s.out.extending
	long := len(step.Requests) >= worthKeeping && !joinsEarlier
	return step, step.Summary.Failed > 0 || long
}

// keepSaving writes a long step as a cancel would leave it, so that kill -9 loses only its last seconds.
func (s *subject) keepSaving(step record.Step, log *requestLog, started time.Time) (stop func()) {
	var rested time.Time
	return every(saveEvery, func() {
		began := time.Now()
		if began.Before(rested) {
			return
		}
		step.Requests = log.sorted()
		part, worth := s.cutShort(step, started, began)
		if worth {
			s.out.saveWith(part)
		}
		// A large run is saved less often, so that saving takes 2% of a core from the load at most.
		rested = time.Now().Add(50 * time.Since(began))
	})
}
