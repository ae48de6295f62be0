package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"llmtop/internal/bench"
	"llmtop/internal/ui"
)

func (a *app) runScreen(cmd *cobra.Command, args []string) error {
	if !hasScreen(cmd, "here is one table; llmtop watch goes on printing them") {
		return a.watch(cmd, args, false, 1)
	}
	loop, err := a.newLoop(cmd, args)
	if err != nil {
		return err
	}
	options := ui.Options{Snapshots: loop.Subscribe(cmd.Context()), Interval: a.interval, Measure: loop.Measure}
	a.recall(cmd.Context(), loop, &options)
	finish, err := a.record(loop, true)
	if err != nil {
		return err
	}
	defer finish()
	if sweeper, err := sweeps(loop); err == nil {
		options.Sweeper, options.Runs, options.OpenRun, options.ReadDataset = sweeper, sweeper.Runs.List, sweeper.Runs.Open, readTypedDataset
	}
	defer start(cmd, loop)()
	return show(cmd.Context(), options)
}

// show runs the screen. As for every command, a signal or Ctrl-C counts as an interruption.
func show(ctx context.Context, options ui.Options) error {
	log.SetOutput(io.Discard) // net/http logs odd replies, which would tear the screen
	err := ui.Run(ctx, options)
	switch {
	case errors.Is(err, ui.ErrInterrupted) || ctx.Err() != nil:
		return exitError{code: exitInterrupted}
	case err != nil:
		return fmt.Errorf("the screen stopped: %w", err)
	}
	return nil
}

// readTypedDataset stands in for the shell that a path in the form did not pass through.
func readTypedDataset(ctx context.Context, plan *bench.Plan, path string) error {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join(os.Getenv("HOME"), rest)
	}
	return withWayOut(plan.ReadDataset(ctx, path), datasetFix)
}
