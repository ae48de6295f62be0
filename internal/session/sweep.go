package session

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/shirou/gopsutil/v4/cpu"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
	"llmtop/internal/state"
	"llmtop/internal/text"
)

// Sweeps runs plans on the servers that a running loop watches: from this machine, or on their ssh host.
type Sweeps struct {
	session *Session
	Runs    store.Store
}

// Sweeps fails where there is no folder to save runs in.
func (s *Session) Sweeps() (Sweeps, error) {
	runs, err := SavedRuns()
	return Sweeps{session: s, Runs: runs}, err
}

// SavedRuns is this machine's store of runs.
func SavedRuns() (store.Store, error) {
	dir, err := state.Dir()
	return store.At(dir), err
}

// Hardware describes this machine.
func Hardware() *record.Hardware {
	h := &record.Hardware{OS: runtime.GOOS, Arch: runtime.GOARCH, Cores: runtime.NumCPU()}
	info, err := cpu.Info()
	if err == nil && len(info) > 0 && info[0].ModelName != "" {
		h.CPU = new(text.Clean(info[0].ModelName))
	}
	return h
}

// CheckSweep returns what a person should agree to before the plan is run.
func (s Sweeps) CheckSweep(ctx context.Context, plan bench.Plan) ([]sample.Note, error) {
	link, err := s.session.linkOf(plan.Servers)
	if err != nil {
		return nil, err
	}
	if link != nil {
		a, err := ask(ctx, link, callCheck, plan, nil)
		return a.Notes, err
	}
	targets, err := s.Targets(ctx, plan.Servers)
	if err != nil {
		return nil, err
	}
	return bench.Check(ctx, plan, targets)
}

// Sweep runs a plan until it is done or ctx ends, as bench.Run does.
func (s Sweeps) Sweep(ctx context.Context, plan bench.Plan, progress func(bench.Progress)) (record.Run, error) {
	link, err := s.session.linkOf(plan.Servers)
	if err != nil {
		return record.Run{}, err
	}
	if link != nil {
		return s.sweepThere(ctx, link, plan, progress)
	}
	targets, err := s.Targets(ctx, plan.Servers)
	if err != nil {
		return record.Run{}, err
	}
	return bench.Run(ctx, plan, targets, s.Runs, progress)
}

// Targets ties the servers with these ids to the loop's snapshots and marks.
func (s Sweeps) Targets(ctx context.Context, ids []string) ([]bench.Target, error) {
	var targets []bench.Target
	for _, id := range ids {
		found, _ := askAbout(ctx, s.session, hubEndpoint, id)
		engine, at := found.open()
		if engine == nil {
			return nil, s.session.unreachable(id)
		}
		key := sample.ParseServerID(id).Key
		target := bench.NewTarget(id, engine, at)
		target.Hardware, target.Watch = Hardware(), s.session.fromLatest
		target.Mark = func(running bool) {
			// The end of a cancelled sweep is marked too. If the call fails, the collector has ended, and the mark with it.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), takeoverTimeout)
			defer cancel()
			_, _ = hubMark.ask(ctx, s.session.local, mark{key, running})
		}
		targets = append(targets, target)
	}
	return targets, nil
}

func (s *Session) unreachable(id string) error {
	entries := s.Latest().Servers
	if i := slices.IndexFunc(entries, func(e monitor.Server) bool { return e.ID == id && e.Problem != nil }); i >= 0 {
		return fmt.Errorf("%s: %s", entries[i].Name, *entries[i].Problem)
	}
	return fmt.Errorf("%s takes no requests from here: `llmtop doctor` says why", id)
}

// fromLatest is Subscribe, beginning with the latest snapshot.
func (s *Session) fromLatest(ctx context.Context) (monitor.Snapshot, <-chan monitor.Snapshot) {
	next := s.Subscribe(ctx)
	return s.Latest(), next
}
