package session

import (
	"context"
	"sync"

	"llmtop/internal/sample"
)

// queue passes samples from a sender that must not block to a receiver that may.
type queue struct {
	limit int
	wake  chan struct{}

	mu      sync.Mutex
	samples []sample.Sample
}

func newQueue(limit int) *queue { return &queue{limit: limit, wake: make(chan struct{}, 1)} }

// put reports false if the queue is full. It wakes the receiver once a round, and at once for an urgent sample.
func (q *queue) put(s sample.Sample) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.samples) >= q.limit {
		return false
	}
	q.samples = append(q.samples, s)
	if s.Tick != nil || s.Death != nil || s.Link != nil || len(q.samples) == q.limit/4 {
		signal(q.wake)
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

// signal wakes the receiver of a channel with room for one, and never blocks.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
