// Package background runs work that can be slow or hang, such as a call to a driver, a daemon or a
// disk on a network, so that whoever needs its result chooses how long to wait.
package background

import (
	"context"
	"sync"
	"time"

	"llmtop/internal/crash"
)

// Job is one piece of work, and in the end its result.
type Job[T any] struct {
	done   chan struct{}
	result T
}

// Start runs work in a goroutine of its own.
func Start[T any](work func() T) *Job[T] {
	job := &Job[T]{done: make(chan struct{})}
	crash.Go(func() {
		job.result = work()
		close(job.done)
	})
	return job
}

// Finished is a job whose result is known already.
func Finished[T any](result T) *Job[T] {
	job := &Job[T]{done: make(chan struct{}), result: result}
	close(job.done)
	return job
}

// Running is false for a job that has ended, and for a nil one.
func (j *Job[T]) Running() bool {
	if j == nil {
		return false
	}
	select {
	case <-j.done:
		return false
	default:
		return true
	}
}

// Wait returns the result, or false if ctx ends first. A result that is there is returned even if ctx has ended.
func (j *Job[T]) Wait(ctx context.Context) (result T, ok bool) {
	select {
	case <-j.done:
	case <-ctx.Done():
	}
	if j.Running() {
		return result, false
	}
	return j.result, true
}

// Single runs one job at a time, so that work that hangs does not pile up. The zero value is ready.
type Single struct {
	mu  sync.Mutex
	job *Job[struct{}]
}

// Start runs work unless the last is still running, in which case it returns nil.
func (s *Single) Start(work func()) *Job[struct{}] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.job.Running() {
		return nil
	}
	s.job = Start(func() struct{} {
		work()
		return struct{}{}
	})
	return s.job
}

// Running says whether the last work has yet to end.
func (s *Single) Running() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.job.Running()
}

// Run is Start, and then waits for the new work for patience at most.
func (s *Single) Run(patience time.Duration, work func()) {
	job := s.Start(work)
	if job == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	job.Wait(ctx)
}
