package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/live"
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
	// Watching goes on after Ctrl-C: the sweep checks each model that it loads again against the new runner's flags.
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer watched.Start(watching)()
	defer stopWatching()
	s := live.Loaded(settling, snapshots, plan.Timeout, func(name string) { fmt.Fprintf(stderr, "waiting for %s to load\n", name) })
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
