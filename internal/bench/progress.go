package bench

import (
	"context"
	"sync"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/crash"
	"llmtop/internal/pause"
)

// Progress is a sweep so far.
type Progress struct {
	// Run is the outline of the run: its finished steps, without their requests.
	Run   record.Run `json:"run"`
	Doing string     `json:"doing"`
	// Fraction goes from 0 to 1, and never falls.
	Fraction float64 `json:"fraction"`
	// Done counts the requests of the current step that have ended, those that Failed included.
	Done   int64 `json:"done,omitempty"`
	Failed int64 `json:"failed,omitempty"`
}

// update changes the progress and reports it.
func (s *Sweep) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.shown.Failed, s.shown.Done = s.failed.Load(), s.done.Load() // in this order, Done is never the smaller
	inStep := 0.0
	if s.expected > 0 {
		inStep = min(1, float64(s.tokens.Load())/float64(s.expected))
	}
	inSubject := (float64(s.step) + inStep) / float64(max(1, s.steps))
	s.shown.Fraction = min(1, max(s.shown.Fraction, (float64(s.subject)+inSubject)/float64(max(1, s.subjects))))
	if s.report != nil {
		s.report(s.shown)
	}
}

func (s *Sweep) say(doing string) { s.update(func() { s.shown.Doing = doing }) }

// span says that step number i of n begins.
func (s *Sweep) span(i, n int) { s.update(func() { s.step, s.steps, s.expected = i, n, 0 }) }

// expect says how many tokens the step that begins will bring.
func (s *Sweep) expect(tokens int64) {
	s.update(func() { s.tokens.Store(0); s.expected = tokens })
}

func (s *Sweep) nextSubject() {
	s.update(func() { s.subject, s.step, s.expected = s.subject+1, 0, 0 })
}

// countRequest tells of a request that has ended. The next report shows it.
func (s *Sweep) countRequest(failed bool) {
	if s.done.Add(1); failed {
		s.failed.Add(1)
	}
}

// endCount reports a step's last counts, and clears them.
func (s *Sweep) endCount() {
	s.update(func() {})
	s.update(func() { s.done.Store(0); s.failed.Store(0) })
}

// every calls do at that period until stop, which waits for a call under way.
func every(period time.Duration, do func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var ticking sync.WaitGroup
	ticking.Go(func() {
		defer crash.Guard()
		for pause.For(ctx, period) {
			do()
		}
	})
	return func() { cancel(); ticking.Wait() }
}
