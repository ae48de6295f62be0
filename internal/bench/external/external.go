// Package external measures programs that llmtop starts on this machine: a server for
// each setting of a flag sweep, llama.cpp's own tools, or a command of the user's.
package external

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
)

// Local is what a run needs that starts programs on this machine.
type Local struct {
	Plan bench.Plan
	Axes []Axis
	// Host names this machine.
	Host     string
	Hardware *record.Hardware
	Runs     store.Store
	Report   func(bench.Progress)
}

// begin opens the run of a program that measures for itself, and takes only these flags.
func (l Local) begin(name string, takes ...string) (*bench.Recorder, error) {
	if l.Plan.Preset != "" || l.Plan.Load != (bench.Load{}) || l.Plan.Context != 0 {
		return nil, bench.Usage("--%s measures in its own way: leave out --preset, --context and the flags of a load test", name)
	}
	for _, flag := range l.Plan.SizeFlags() {
		if !slices.Contains(takes, flag) {
			return nil, bench.Usage("--%s does not take %s", name, flag)
		}
	}
	if err := l.Plan.Validate(); err != nil {
		return nil, err
	}
	return bench.Begin(l.Plan, name, l.Runs, l.Report), nil
}

// repeats is how often a program that gives one result is run, at least.
func (l Local) repeats() int { return int(cmp.Or(l.Plan.Repeat, 3)) }

// execution runs a program once. It may add to the set-up what the program says of itself.
type execution func(setup *record.Setup) (r record.Request, tail []string, err error)

// series keeps the executions of one program as the requests of one step.
type series struct {
	setup record.Setup
	run   execution
	done  int
	// step has the sizes that the first execution gave.
	step record.Step
}

// next runs the program, and saves the result.
func (s *series) next(ctx context.Context, out *bench.Recorder) {
	defer out.Progress.NextSubject()
	out.Progress.Say("running " + s.setup.Model)
	setup := out.Setup(s.setup)
	started, meter := bench.Now(), bench.StartLoadMeter()
	r, tail, err := s.run(setup)
	if ctx.Err() != nil {
		return
	}
	s.done++
	if err != nil {
		r = record.Request{Error: bench.Text(err.Error())}
		setup.LogTail = tail
		out.Fail(setup.Subject, fmt.Errorf("round %d: %w", s.done, err))
	}
	r.Started = started
	if s.done == 1 {
		s.step = record.Step{Subject: setup.Subject, Concurrency: 1, PromptTokens: r.PromptTokens, GenTokens: maybe.Value(r.GenTokens)}
	}
	step := s.step
	step.Requests, step.Series = []record.Request{r}, loadSince(meter)
	step.Summary = summary.Of(step)
	out.Keep(step)
}

// loadSince is the machine's load as a series of one point, or of none where it is unknown.
func loadSince(meter bench.LoadMeter) []record.Point {
	programs, others := meter.Read()
	if others == nil {
		return nil
	}
	return []record.Point{{Time: bench.Now(), CPUPercent: programs, OtherCPUPercent: others}}
}
