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
	"llmtop/internal/bench/summary"
	"llmtop/internal/lean"
	"llmtop/internal/sample"
)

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

	// These count the pieces received and the requests ended in the current step.
	tokens, done, failed atomic.Int64
	stop                 func()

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
	defer lean.Lift()()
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
	s.stop = every(500*time.Millisecond, func() { s.update(func() {}) })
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

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

// rankVariants replaces any ranking that a preset made.
func (s *Sweep) rankVariants() {
	if slices.ContainsFunc(s.run.Setups, func(setup record.Setup) bool { return setup.Variant != "" }) {
		s.run.Ranking = summary.RankVariants(s.run)
	}
}
