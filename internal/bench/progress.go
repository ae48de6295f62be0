package bench

import (
	"context"
	"sync"
	"sync/atomic"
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
	// Restoring is set while a server's models are put back, which a cancel does not stop.
	Restoring bool `json:"restoring,omitempty"`
}

// Tracker keeps a run's Progress, and reports it at each change and twice a second.
type Tracker struct {
	// These count the pieces received and the requests ended in the current step.
	tokens, done, failed atomic.Int64
	stop                 func()

	mu     sync.Mutex
	report func(Progress)
	shown  Progress
	// prefix names the round and the setting.
	prefix string
	// The current round takes the Fraction from one value to the other.
	from, to float64
	// The current step is number step of steps, in subject number subject of subjects.
	subject, subjects, step, steps int
	expected                       int64
}

func newTracker(report func(Progress)) *Tracker {
	t := &Tracker{report: report, to: 1}
	t.stop = every(500*time.Millisecond, func() { t.update(func() {}) })
	return t
}

// update changes the progress and reports it.
func (t *Tracker) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	// countRequest adds to done first, so reading it last keeps Done from being less than Failed.
	t.shown.Failed = t.failed.Load()
	t.shown.Done = t.done.Load()
	inStep := 0.0
	if t.expected > 0 {
		inStep = min(1, float64(t.tokens.Load())/float64(t.expected))
	}
	inSubject := (float64(t.step) + inStep) / float64(max(1, t.steps))
	inRound := min(1, (float64(t.subject)+inSubject)/float64(max(1, t.subjects)))
	t.shown.Fraction = max(t.shown.Fraction, t.from+(t.to-t.from)*inRound)
	if t.report != nil {
		t.report(t.shown)
	}
}

// Say tells what the run is doing.
func (t *Tracker) Say(doing string) { t.update(func() { t.shown.Doing = t.prefix + doing }) }

// Subjects says how many the round has.
func (t *Tracker) Subjects(n int) { t.update(func() { t.subjects = n }) }

// NextSubject says that one of them is done.
func (t *Tracker) NextSubject() {
	t.update(func() {
		t.subject++
		t.step, t.expected = 0, 0
	})
}

// Step says that the subject's step number i of n begins.
func (t *Tracker) Step(i, n int) { t.update(func() { t.step, t.steps, t.expected = i, n, 0 }) }

func (t *Tracker) show(outline record.Run) { t.update(func() { t.shown.Run = outline }) }

func (t *Tracker) label(prefix string) { t.update(func() { t.prefix = prefix }) }

func (t *Tracker) restoring(now bool) { t.update(func() { t.shown.Restoring = now }) }

// window begins a round.
func (t *Tracker) window(from, to float64) {
	t.update(func() {
		t.from, t.to = from, to
		t.subject, t.step, t.expected = 0, 0, 0
	})
}

// expect says how many tokens the step that begins will bring.
func (t *Tracker) expect(tokens int64) {
	t.update(func() {
		t.tokens.Store(0)
		t.expected = tokens
	})
}

// countRequest tells of a request that has ended. The next report shows it.
func (t *Tracker) countRequest(failed bool) {
	t.done.Add(1)
	if failed {
		t.failed.Add(1)
	}
}

// endCount reports a step's last counts, and clears them.
func (t *Tracker) endCount() {
	t.update(func() {})
	t.update(func() {
		t.done.Store(0)
		t.failed.Store(0)
	})
}

// every calls do at that period until stop, which waits for a call under way.
func every(period time.Duration, do func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var ticking crash.Group
	ticking.Go(func() {
		for pause.For(ctx, period) {
			do()
		}
	})
	return func() {
		cancel()
		ticking.Wait()
	}
}
