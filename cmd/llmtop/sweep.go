package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/spf13/cobra"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/internal/live"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
	"llmtop/internal/state"
)

func savedRuns() (store.Store, error) {
	dir, err := state.Dir()
	return store.At(dir), err
}

// sweeps runs plans on the servers that the loop watches.
func sweeps(loop *live.Loop) (live.Sweeps, error) {
	runs, err := savedRuns()
	return live.Sweeps{Loop: loop, Runs: runs, Hardware: hardware}, err
}

func hardware() *record.Hardware {
	h := &record.Hardware{OS: runtime.GOOS, Arch: runtime.GOARCH, Cores: runtime.NumCPU()}
	if info, err := cpu.Info(); err == nil && len(info) > 0 && info[0].ModelName != "" {
		h.CPU = new(sample.Clean(info[0].ModelName))
	}
	return h
}

// sweep runs a plan on the servers that args name, or on the only one that is found.
func (a *app) sweep(cmd *cobra.Command, args []string, plan bench.Plan) (record.Run, error) {
	ctx, stderr := cmd.Context(), cmd.ErrOrStderr()
	// A pipe that closes on the progress must not end us before models are put back.
	closed := make(chan os.Signal, 1)
	signal.Notify(closed, syscall.SIGPIPE)
	defer signal.Stop(closed)
	args, picked := cutFarServers(args)
	loop, err := a.newLoop(cmd, args)
	if err != nil {
		return record.Run{}, err
	}
	sweeper, err := sweeps(loop)
	if err != nil {
		return record.Run{}, err
	}
	finish, err := a.record(loop, false)
	if err != nil {
		return record.Run{}, err
	}
	defer finish()
	settling, settled := context.WithCancel(ctx)
	defer settled()
	snapshots := loop.Subscribe(settling)
	defer start(cmd, loop)()
	s := awaitLoaded(settling, snapshots, plan.Timeout, stderr)
	if settled(); ctx.Err() != nil {
		return record.Run{}, ctx.Err()
	}
	if plan.Servers, err = chooseServers(s, len(args) > 0, picked, func(host string) bool { return loop.Link(host) != nil }); err != nil {
		return record.Run{}, err
	}
	warnings, err := sweeper.CheckSweep(ctx, plan)
	if err != nil {
		return record.Run{}, err
	}
	for _, warning := range warnings {
		fmt.Fprintln(stderr, warning.Message)
	}
	progress := newProgress(cmd)
	defer progress.clear()
	return sweeper.Sweep(ctx, plan, progress.show)
}

// awaitLoaded returns a settled snapshot, once no server is still starting.
func awaitLoaded(ctx context.Context, snapshots <-chan monitor.Snapshot, patience time.Duration, stderr io.Writer) monitor.Snapshot {
	starting := func(e monitor.Server) bool { return e.State == monitor.Loading && e.Model == nil }
	s, ok := live.Settled(ctx, snapshots)
	if i := slices.IndexFunc(s.Servers, starting); i >= 0 {
		fmt.Fprintf(stderr, "waiting for %s to load\n", s.Servers[i].Name)
	}
	for deadline := time.Now().Add(patience); ok && slices.ContainsFunc(s.Servers, starting) && time.Now().Before(deadline); {
		s, ok = <-snapshots
	}
	return s
}
