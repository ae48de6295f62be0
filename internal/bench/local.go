package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
)

// Local is what a run needs that starts programs on this machine.
type Local struct {
	Plan Plan
	Axes []Axis
	// Host names this machine.
	Host     string
	Hardware *record.Hardware
	Runs     store.Store
	Report   func(Progress)
}

// begin opens the run of a program that measures for itself, and takes only these flags.
func (l Local) begin(name string, subjects int, takes ...string) (*Sweep, error) {
	if l.Plan.Preset != "" || l.Plan.Load != (Load{}) || l.Plan.Context != 0 {
		return nil, usage("--%s measures in its own way: leave out --preset, --context and the flags of a load test", name)
	}
	for _, size := range l.Plan.sizes() {
		if !slices.Contains(takes, size.flag) {
			return nil, usage("--%s does not take %s", name, size.flag)
		}
	}
	s, err := newSweep(l.Plan)
	if err == nil {
		s.preset.name = name
		s.begin(l.Runs, l.Report, subjects)
	}
	return s, err
}

// round runs a program once. It may add to the set-up what the program says of itself.
type round func(setup *record.Setup) (r record.Request, tail []string, err error)

// rounds keeps each as a request of one step, saved as it ends. The first that fails is the last.
func (s *Sweep) rounds(ctx context.Context, setup record.Setup, once round) {
	s.run.Setups = append(s.run.Setups, setup)
	own, step, earlier := &s.run.Setups[len(s.run.Setups)-1], record.Step{Concurrency: 1}, len(s.run.Steps)
	defer s.nextSubject()
	for i, n := 0, int(cmp.Or(s.plan.Repeat, 3)); i < n && own.Error == nil; i++ {
		s.span(i, n)
		s.say(strings.TrimSpace(fmt.Sprintf("%s round %d of %d", own.Variant, i+1, n)))
		started := now()
		r, tail, err := once(own)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			r = record.Request{Error: text(err.Error())}
			own.Error, own.LogTail = text(fmt.Sprintf("round %d: %v", i+1, err)), tail
		}
		r.Started = started
		step.Subject, step.Requests = own.Subject, append(step.Requests, r)
		step.PromptTokens, step.GenTokens = step.Requests[0].PromptTokens, maybe.Value(step.Requests[0].GenTokens)
		step.Summary = summary.Of(step)
		s.run.Steps = append(s.run.Steps[:earlier], step)
		s.save()
	}
}
