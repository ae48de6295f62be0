package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/internal/crash"
	"llmtop/internal/sample"
)

// Progress is a sweep so far.
type Progress struct {
	// Run is the outline of the run: its finished steps, without their requests.
	Run   record.Run `json:"run"`
	Doing string     `json:"doing"`
	// Fraction goes from 0 to 1, and never falls.
	Fraction float64 `json:"fraction"`
}

// Sweep is a run in the making.
type Sweep struct {
	plan   Plan
	preset preset
	run    record.Run
	writer *store.Writer
	// unsaved is the error of the last save.
	unsaved error
	// firstSize is the quick preset's for the first variant.
	firstSize *shape

	// tokens counts the pieces received in the current step.
	tokens atomic.Int64
	stop   func()

	mu     sync.Mutex
	report func(Progress)
	shown  Progress
	// The current step is number step of steps in subject number subject of subjects.
	subject, subjects, step, steps int
	expected                       int64
}

func newSweep(plan Plan) (*Sweep, error) {
	if err := plan.Validate(); err != nil {
		return nil, err
	}
	chosen, err := plan.preset()
	return &Sweep{plan: plan, preset: chosen}, err
}

// Check sends no load. It returns what a person should agree to before the plan is run.
func Check(ctx context.Context, plan Plan, targets []Target) ([]sample.Note, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s, err := newSweep(plan)
	if err != nil {
		return nil, err
	}
	servers, err := s.prepare(ctx, targets)
	var questions []sample.Note
	for _, one := range servers {
		questions = append(questions, one.questions()...)
	}
	return questions, err
}

// Run sweeps each target in turn, saving after every step, until it is done or
// ctx ends. Failures are results, and are in the run. An error with no run says
// why none began; an error with one says that it is not saved.
func Run(ctx context.Context, plan Plan, targets []Target, runs store.Store, report func(Progress)) (record.Run, error) {
	s, err := newSweep(plan)
	if err != nil {
		return record.Run{}, err
	}
	// Watching outlasts a cancel, as putting things back does.
	watching, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, cancel)
	servers, err := s.prepare(watching, targets)
	if stop(); err != nil {
		return record.Run{}, cmp.Or(ctx.Err(), err)
	}
	subjects := 0
	for _, one := range servers {
		subjects += len(one.models)
	}
	s.begin(runs, report, subjects*max(1, len(plan.Contexts)))
	for _, one := range servers {
		one.sweepContexts(ctx)
	}
	return s.finish(ctx)
}

// begin opens the run, which will measure so many subjects.
func (s *Sweep) begin(runs store.Store, report func(Progress), subjects int) {
	started := now()
	s.writer, s.report, s.subjects = runs.Begin(started), report, subjects
	s.run.Schema, s.run.ID, s.run.Status, s.run.Started = record.Schema, s.writer.ID, record.Running, started
	s.run.Preset, s.run.Labels = s.preset.name, s.plan.Labels
	s.save()
	done := make(chan struct{})
	var ticking sync.WaitGroup
	ticking.Go(func() {
		defer crash.Guard()
		for tick := time.Tick(500 * time.Millisecond); ; {
			select {
			case <-tick:
				s.update(func() {})
			case <-done:
				return
			}
		}
	})
	s.stop = func() { close(done); ticking.Wait() }
}

// finish closes the run.
func (s *Sweep) finish(ctx context.Context) (record.Run, error) {
	s.stop()
	defer s.writer.Close()
	s.rankVariants()
	s.judge()
	s.run.Status, s.run.Ended = record.Done, new(now())
	if failure := s.failure(); ctx.Err() != nil {
		s.run.Status = record.Cancelled
	} else if failure != nil {
		s.run.Status, s.run.Error = record.Failed, text(failure.Error())
	}
	s.save()
	s.say(string(s.run.Status))
	return s.run, s.unsaved
}

func (s *Sweep) failure() error {
	var requests, failed int64
	var first string
	for _, step := range s.run.Steps {
		requests, failed = requests+step.Summary.Requests, failed+step.Summary.Failed
		if i := slices.IndexFunc(step.Requests, func(r record.Request) bool { return r.Error != nil }); i >= 0 {
			first = cmp.Or(first, *step.Requests[i].Error)
		}
	}
	for _, setup := range s.run.Setups {
		if setup.Error != nil && *setup.Error != errAllFailed.Error() {
			return errors.New(cmp.Or(setup.Variant, setup.Model, setup.Engine) + ": " + *setup.Error)
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d requests failed, the first with: %s", failed, requests, first)
	}
	if len(s.run.Steps) > 0 && !slices.ContainsFunc(s.run.Steps, func(step record.Step) bool { return step.Skipped == nil }) {
		return errors.New("every step was skipped, so nothing was measured: ask for less, or give the server a larger context")
	}
	return nil
}

// save writes the run, and shows it. A full disk stops nothing: the next save may work.
func (s *Sweep) save() {
	s.unsaved = s.writer.Save(s.run)
	s.update(func() { s.shown.Run = s.run.Outline() })
}

// limit adds a limitation, once.
func (s *Sweep) limit(code, format string, args ...any) {
	if n := note(code, format, args...); !slices.Contains(s.run.Limitations, n) {
		s.run.Limitations = append(s.run.Limitations, n)
	}
}

// update changes the progress and reports it.
func (s *Sweep) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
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

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }
