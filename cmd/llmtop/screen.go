package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"llmtop/internal/bench/report"
	"llmtop/internal/bench/store"
	"llmtop/internal/ui"
)

// hasScreen is false where output goes to a file, a pipe or a terminal that cannot move its cursor.
func hasScreen() bool { return term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("TERM") != "dumb" }

func (a *app) runScreen(cmd *cobra.Command, args []string) error {
	if !hasScreen() {
		if term.IsTerminal(int(os.Stdout.Fd())) {
			fmt.Fprintln(cmd.ErrOrStderr(), "llmtop: TERM=dumb cannot show the screen, so here is one table; llmtop watch goes on printing them")
		}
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
		options.Sweeper, options.Runs = sweeper, sweeper.Runs.List
		options.Report = func(id string, width int) (string, error) { return reportText(sweeper.Runs, id, width) }
	}
	defer start(cmd, loop)()
	return show(cmd.Context(), options)
}

func reportText(runs store.Store, id string, width int) (string, error) {
	run, err := runs.Open(id)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = report.Text(&text, run, width)
	return text.String(), err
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
