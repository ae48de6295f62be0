package live

import (
	"context"
	"fmt"
	"slices"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/internal/collect"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

// Sweeps runs plans on the servers that a running loop watches: from this machine, or on their ssh host.
type Sweeps struct {
	Loop *Loop
	Runs store.Store
	// Hardware describes this machine.
	Hardware func() *record.Hardware
}

// CheckSweep returns what a person should agree to before the plan is run.
func (s Sweeps) CheckSweep(ctx context.Context, plan bench.Plan) ([]sample.Note, error) {
	if link, err := s.Loop.linkOf(plan.Servers); err != nil {
		return nil, err
	} else if link != nil {
		a, err := ask(ctx, link, callCheck, plan, nil)
		return a.Notes, err
	}
	targets, err := s.Targets(plan.Servers)
	if err != nil {
		return nil, err
	}
	return bench.Check(ctx, plan, targets)
}

// Sweep runs a plan until it is done or ctx ends, as bench.Run does.
func (s Sweeps) Sweep(ctx context.Context, plan bench.Plan, progress func(bench.Progress)) (record.Run, error) {
	if link, err := s.Loop.linkOf(plan.Servers); err != nil {
		return record.Run{}, err
	} else if link != nil {
		return s.sweepThere(ctx, link, plan, progress)
	}
	targets, err := s.Targets(plan.Servers)
	if err != nil {
		return record.Run{}, err
	}
	return bench.Run(ctx, plan, targets, s.Runs, progress)
}

// Targets ties the servers with these ids to the loop's snapshots and marks.
func (s Sweeps) Targets(ids []string) ([]bench.Target, error) {
	var targets []bench.Target
	for _, id := range ids {
		server, ok := s.Loop.server(id)
		if !ok {
			return nil, s.Loop.unreachable(id)
		}
		target := bench.NewTarget(id, server.Engine, server.Endpoint)
		target.Hardware, target.Watch = s.Hardware(), s.Loop.fromLatest
		target.Mark = func(running bool) {
			s.Loop.Local.Emit(sample.Sample{Server: server.Key, Mark: &sample.Mark{Running: running}})
		}
		targets = append(targets, target)
	}
	return targets, nil
}

func (l *Loop) server(id string) (collect.Server, bool) {
	if l.Local != nil {
		for _, server := range l.Local.Servers() {
			if server.ID == id {
				return server, true
			}
		}
	}
	return collect.Server{}, false
}

func (l *Loop) unreachable(id string) error {
	entries := l.Latest().Servers
	if i := slices.IndexFunc(entries, func(e monitor.Server) bool { return e.ID == id && e.Problem != nil }); i >= 0 {
		return fmt.Errorf("%s: %s", entries[i].Name, *entries[i].Problem)
	}
	return fmt.Errorf("%s takes no requests from here: `llmtop doctor` says why", id)
}

// fromLatest is Subscribe, beginning with the latest snapshot.
func (l *Loop) fromLatest(ctx context.Context) (monitor.Snapshot, <-chan monitor.Snapshot) {
	next := l.Subscribe(ctx)
	return l.Latest(), next
}
