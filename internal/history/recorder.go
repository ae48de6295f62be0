package history

import (
	"context"
	"errors"
	"sync"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/sample"
	"llmtop/internal/sample/stream"
)

// maxPending bounds the samples that wait for a disk that hangs.
const maxPending = 10_000

var errHung = errors.New("the disk does not answer")

// Recorder runs a Writer in the background, so that no disk can hold up its caller.
type Recorder struct {
	wake   chan struct{}
	done   chan error
	report func(error)

	mu      sync.Mutex
	pending []sample.Sample
	closed  bool
	// flushed are closed once what is pending is on the disk.
	flushed []chan struct{}
}

// NewRecorder starts to record to w. It calls report, from another goroutine,
// when writing begins to fail, and with nil when it works again.
func NewRecorder(w *Writer, report func(error)) *Recorder {
	r := &Recorder{wake: make(chan struct{}, 1), done: make(chan error, 1), report: report}
	crash.Go(func() {
		r.run(w)
	})
	return r
}

// Add queues s and returns at once.
func (r *Recorder) Add(s sample.Sample) {
	r.mu.Lock()
	room := maxPending
	if stream.Stands(s) || s.Death != nil {
		room *= 2 // later samples make no sense without these
	}
	if len(r.pending) < room {
		r.pending = append(r.pending, s)
		if len(r.pending) == maxPending {
			crash.Go(func() {
				r.report(errHung)
			})
		}
	}
	r.mu.Unlock()
	if s.Tick != nil || s.Death != nil || s.Link != nil {
		r.signal()
	}
}

func (r *Recorder) signal() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *Recorder) run(w *Writer) {
	// With a long interval no tick comes in time to end the block.
	overdue := time.NewTimer(blockTime)
	defer overdue.Stop()
	var batch []sample.Sample
	var reported error
	for {
		late := false
		select {
		case <-r.wake:
		case <-overdue.C:
			late = true
		}
		clear(batch)
		r.mu.Lock()
		batch, r.pending = r.pending, batch[:0]
		closed, flushed := r.closed, r.flushed
		r.flushed = nil
		r.mu.Unlock()
		before := w.span.First
		for _, s := range batch {
			w.Add(s)
		}
		if late || w.died || len(flushed) > 0 {
			w.Flush()
		}
		for _, done := range flushed {
			close(done)
		}
		if closed {
			r.done <- w.Close()
			return
		}
		if late || !w.span.First.Equal(before) {
			overdue.Reset(blockTime + 2*time.Second)
		}
		if (w.err == nil) != (reported == nil) || errors.Is(w.err, ErrTaken) != errors.Is(reported, ErrTaken) {
			reported = w.err
			r.report(reported)
		}
	}
}

// Flush returns once all that was added is written, or ctx ends.
func (r *Recorder) Flush(ctx context.Context) {
	done := make(chan struct{})
	r.mu.Lock()
	closed := r.closed
	r.flushed = append(r.flushed, done)
	r.mu.Unlock()
	if closed {
		return
	}
	r.signal()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// Close writes what is queued, and returns why the last block was lost, if it was.
func (r *Recorder) Close() error {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.signal()
	select {
	case err := <-r.done:
		return err
	case <-time.After(5 * time.Second):
		return errHung
	}
}
