package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"llmtop/internal/bench"
	"llmtop/internal/screen"
	"llmtop/internal/session"
	"llmtop/internal/smallruntime"
	"llmtop/internal/ui"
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
	notices := make(chan string, 4)
	a.notices.Store(&notices)
	options := ui.Options{Interval: a.interval, NoMouse: a.noMouse, Notices: notices, ReadDataset: readTypedDataset}
	err = screen.Live(cmd.Context(), s, options, func() { a.notices.Store(nil) })
	return screenError(cmd.Context(), err)
}

func addMouseFlag(cmd *cobra.Command, noMouse *bool) {
	cmd.Flags().BoolVar(noMouse, "no-mouse", false, "leave the mouse to the terminal, for selecting text")
}

// screenError is how the screen's end is reported. As for every command, a signal or Ctrl-C counts as an interruption.
func screenError(ctx context.Context, err error) error {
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
