package session

import (
	"context"
	"errors"
	"fmt"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/remote"
	"llmtop/internal/sample"
)

// The calls by which an action runs on an ssh host.
const (
	callMeasure = "measure"
	callCheck   = "check"
	callSweep   = "sweep"
)

// linkOf returns the link to the host that the servers are on; nil for this one.
func (s *Session) linkOf(ids []string) (link *remote.Link, err error) {
	for i, id := range ids {
		host := sample.ParseServerID(id).Host
		if i > 0 && s.Link(host) != link {
			return nil, &bench.UsageError{Reason: "a sweep runs on one machine: sweep each, then use `llmtop compare`"}
		}
		link = s.Link(host)
	}
	return link, nil
}

// answer is the progress or result of a sweep on an ssh host. Its ids have that host's own name.
type answer struct {
	Host     string          `json:"host"`
	Progress *bench.Progress `json:"progress,omitempty"`
	Notes    []sample.Note   `json:"notes,omitempty"`
	Run      *record.Run     `json:"run,omitempty"`
	// Usage says that the call's error is the plan's fault.
	Usage bool `json:"usage,omitempty"`
}

// actionCalls are the far ends of remote sweeps and measurements.
func (s *Session) actionCalls() Calls {
	host := s.host
	sweeps, noFolder := s.Sweeps()
	handle := func(do func(context.Context, bench.Plan, func(answer)) (answer, error)) remote.Handler {
		return remote.Handle(func(ctx context.Context, plan bench.Plan, progress func(answer)) (answer, error) {
			if noFolder != nil {
				return answer{Host: host}, noFolder
			}
			for i, id := range plan.Servers {
				plan.Servers[i] = sample.ParseServerID(id).On(host).String()
			}
			a, err := do(ctx, plan, progress)
			a.Host, a.Usage = host, errors.As(err, new(*bench.UsageError))
			return a, err
		})
	}
	return Calls{
		callMeasure: remote.Handle(func(ctx context.Context, gpus []int, _ func(struct{})) (string, error) {
			return s.Measure(ctx, host, gpus)
		}),
		callCheck: handle(func(ctx context.Context, plan bench.Plan, _ func(answer)) (answer, error) {
			notes, err := sweeps.CheckSweep(ctx, plan)
			return answer{Notes: notes}, err
		}),
		callSweep: handle(func(ctx context.Context, plan bench.Plan, progress func(answer)) (answer, error) {
			run, err := sweeps.Sweep(ctx, plan, func(p bench.Progress) { progress(answer{Host: host, Progress: &p}) })
			return answer{Run: &run}, err
		}),
	}
}

func ask(ctx context.Context, link *remote.Link, call string, plan bench.Plan, progress func(bench.Progress)) (answer, error) {
	a, err := remote.Call[bench.Plan, answer, answer](ctx, link, call, plan, func(a answer) {
		if a.Progress != nil && progress != nil {
			a.Progress.Run.MoveTo(link.Name)
			progress(*a.Progress)
		}
	})
	if a.Usage && err != nil {
		err = &bench.UsageError{Reason: err.Error()}
	}
	return a, err
}

// sweepThere leaves the run saved on both machines.
func (s Sweeps) sweepThere(ctx context.Context, link *remote.Link, plan bench.Plan, progress func(bench.Progress)) (record.Run, error) {
	a, err := ask(ctx, link, callSweep, plan, progress)
	if errors.Is(err, remote.ErrDown) {
		return record.Run{}, fmt.Errorf("%w: the steps that were done are in `llmtop runs` there", err)
	}
	if err != nil && !a.Usage && ctx.Err() == nil {
		err = fmt.Errorf("on %s: %w", link.Name, err) // it may name that machine's files
	}
	if a.Run == nil || a.Run.ID == "" {
		return record.Run{}, err
	}
	a.Run.MoveTo(link.Name)
	return *a.Run, errors.Join(err, s.Runs.Keep(*a.Run))
}
