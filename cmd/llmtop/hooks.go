package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"llmtop/internal/crash"
	"llmtop/internal/export/notify"
	"llmtop/internal/live"
)

type hookOptions struct {
	// command is nil unless --on-event is given.
	command  *string
	onScreen bool
}

// attachHooks runs --on-event's command for the loop's events, until llmtop ends.
func (a *app) attachHooks(ctx context.Context, loop *live.Loop) error {
	if a.hooks.command == nil {
		return nil
	}
	tell := func(err error) { fmt.Fprintln(a.stderr, "llmtop: --on-event:", err) }
	// Text would garble the screen, so there the last failure is told at the end.
	var held error
	report := tell
	if a.hooks.onScreen {
		report = func(err error) { held = err }
	}
	command, err := notify.Start(*a.hooks.command, time.Now(), report)
	if err != nil {
		return usage(fmt.Errorf("--on-event: %w", err))
	}
	ctx, cancel := context.WithCancel(ctx)
	snapshots, done := loop.Subscribe(ctx), make(chan struct{})
	crash.Go(func() {
		defer close(done)
		defer command.Close()
		for s := range snapshots {
			command.Add(s)
		}
	})
	cobra.OnFinalize(func() {
		cancel()
		if <-done; held != nil {
			tell(held)
		}
	})
	return nil
}
