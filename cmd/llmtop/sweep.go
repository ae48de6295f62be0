package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/live"
	"llmtop/internal/monitor"
	"llmtop/internal/session"
)

// sweep runs a plan on the servers that args name, or on the only one that is found.
func (a *app) sweep(cmd *cobra.Command, args []string, plan bench.Plan) (record.Run, error) {
	ctx, stderr := cmd.Context(), cmd.ErrOrStderr()
	args, picked := session.CutFarServers(args)
	watched, err := a.open(cmd, args)
	if err != nil {
		return record.Run{}, err
	}
	sweeper, err := watched.Sweeps()
	if err != nil {
		return record.Run{}, err
	}
	settling, settled := context.WithCancel(ctx)
	defer settled()
	snapshots := watched.Subscribe(settling)
	// Watching outlasts Ctrl-C: a model that is put back is checked by what its new runner shows.
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer watched.Start(watching)()
	defer stopWatching()
	s := awaitLoaded(settling, snapshots, plan.Timeout, stderr)
	settled()
	if ctx.Err() != nil {
		return record.Run{}, ctx.Err()
	}
	plan.Servers, err = watched.ChooseServers(s, len(args) > 0, picked)
	if err != nil {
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
	defer progress.Clear()
	return sweeper.Sweep(ctx, plan, progress.Show)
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
