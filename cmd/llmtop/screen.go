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
	"llmtop/internal/replay"
	"llmtop/internal/session"
	"llmtop/internal/smallruntime"
	"llmtop/internal/ui"
	"llmtop/internal/ui/files"
)

func (a *app) runScreen(cmd *cobra.Command, args []string) error {
	if !hasScreen(cmd, "here is one table; llmtop watch goes on printing them") {
		return a.watch(cmd, args, false, 1)
	}
	smallruntime.ShedCode()
	s, err := a.open(cmd, args, a.keepHistory, func(o *session.Options) { o.WarningsFade = true })
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	pasts, notices := make(chan ui.Past), make(chan string, 4)
	options := ui.Options{
		Snapshots: s.Subscribe(ctx), Interval: a.interval, Past: pasts, Notices: notices,
		Detail: s.Detail, Measure: s.Measure, Log: s.LogTail, AskNow: s.Wake, NoMouse: a.noMouse,
		Dismissed: files.LoadDismissals(), Dismiss: files.StoreDismissals, SaveReport: files.SaveReport,
	}
	sweeps, err := s.Sweeps()
	if err == nil { // else the runs view says that none can be kept
		options.Sweeper, options.ReadDataset = sweeps, readTypedDataset
		options.Runs, options.OpenRun = sweeps.Runs.List, sweeps.Runs.Open
	}
	a.notices.Store(&notices)
	defer s.Start(ctx)()
	defer a.notices.Store(nil)
	s.Recall(ctx, func(past replay.Summary) { offer(ctx, pasts, pastOf(past, false)) })
	return show(ctx, options)
}

func pastOf(s replay.Summary, replace bool) ui.Past {
	return ui.Past{Timeline: s.Timeline, Events: s.Events, Requests: s.Requests, Today: ui.TotalsOf(s.Today), Day: s.Until, Replace: replace}
}

func addMouseFlag(cmd *cobra.Command, noMouse *bool) {
	cmd.Flags().BoolVar(noMouse, "no-mouse", false, "leave the mouse to the terminal, for selecting text")
}

// offer sends v unless ctx ends first.
func offer[T any](ctx context.Context, to chan<- T, v T) bool {
	select {
	case to <- v:
		return true
	case <-ctx.Done():
		return false
	}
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

// readTypedDataset expands ~/ in a path that was typed into the screen's form, as a shell would.
func readTypedDataset(ctx context.Context, plan *bench.Plan, path string) error {
	rest, inHome := strings.CutPrefix(path, "~/")
	if inHome {
		path = filepath.Join(os.Getenv("HOME"), rest)
	}
	return withFix(plan.ReadDataset(ctx, path), datasetFix)
}
