package session

import (
	"context"
	"sync"

	"llmtop/internal/sample"
)

// queue hands samples from one who must not wait to one who may.
type queue struct {
	limit int
	wake  chan struct{}

	mu      sync.Mutex
	samples []sample.Sample
}

func newQueue(limit int) *queue { return &queue{limit: limit, wake: make(chan struct{}, 1)} }

// put is false where there is no room. The taker is woken once a round, and for what cannot wait.
func (q *queue) put(s sample.Sample) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.samples) >= q.limit {
		return false
	}
	q.samples = append(q.samples, s)
	if s.Tick != nil || s.Death != nil || s.Link != nil || len(q.samples) == q.limit/4 {
		select {
		case q.wake <- struct{}{}:
		default:
		}
	}
	return true
}

// take waits for samples, or for ctx to end.
func (q *queue) take(ctx context.Context) []sample.Sample {
	select {
	case <-q.wake:
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := q.samples
	q.samples = nil
	return taken
}

// drain gives each sample to emit, until ctx ends.
func (q *queue) drain(ctx context.Context, emit func(sample.Sample)) {
	for ctx.Err() == nil {
		for _, s := range q.take(ctx) {
			emit(s)
		}
	}
}
