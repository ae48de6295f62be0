// Package screen joins the user interface to what it shows: a live session, or a recording.
package screen

import (
	"context"
	"io"
	"log"

	"llmtop/internal/crash"
	"llmtop/internal/monitor"
	"llmtop/internal/replay"
	"llmtop/internal/session"
	"llmtop/internal/ui"
	"llmtop/internal/ui/files"
)

// Live runs a session on the screen, and returns once both have ended. The options need hold only the user's choices.
// It calls closed when the screen has closed, and before the session ends, which can still give warnings.
func Live(ctx context.Context, s *session.Session, options ui.Options, closed func()) error {
	pasts := make(chan ui.Past)
	options.Snapshots, options.Past = s.Subscribe(ctx), pasts
	options.Detail, options.Log = s.Detail, s.LogTail
	options.Measure, options.AskNow = s.Measure, s.Wake
	options.Dismissed, options.Dismiss = files.LoadDismissals(), files.StoreDismissals
	options.SaveReport = files.SaveReport
	sweeps, err := s.Sweeps()
	if err == nil { // else the runs view says that none can be kept
		options.Sweeper = sweeps
		options.Runs, options.OpenRun = sweeps.Runs.List, sweeps.Runs.Open
	}
	defer s.Start(ctx)()
	defer closed()
	s.Recall(ctx, func(past replay.Summary) { offer(ctx, pasts, pastOf(past, false)) })
	return run(ctx, options)
}

// Replay plays a recording on the screen.
func Replay(ctx context.Context, player *replay.Player, options ui.Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Neither channel has a buffer, so that the screen gets a seek's past before its snapshots.
	snapshots, pasts := make(chan monitor.Snapshot), make(chan ui.Past)
	options.Snapshots, options.Past, options.Player = snapshots, pasts, player
	player.SetSpeed(options.Speed)
	crash.Go(func() {
		player.Run(ctx,
			func(s replay.Summary) { offer(ctx, pasts, pastOf(s, true)) },
			func(s monitor.Snapshot) { offer(ctx, snapshots, s) })
	})
	return run(ctx, options)
}

func run(ctx context.Context, options ui.Options) error {
	log.SetOutput(io.Discard) // net/http logs odd replies, which would tear the screen
	return ui.Run(ctx, options)
}

func pastOf(s replay.Summary, replace bool) ui.Past {
	return ui.Past{Timeline: s.Timeline, Events: s.Events, Requests: s.Requests, Today: ui.TotalsOf(s.Today), Day: s.Until, Replace: replace}
}

// offer sends v unless ctx ends first.
func offer[T any](ctx context.Context, to chan<- T, v T) {
	select {
	case to <- v:
	case <-ctx.Done():
	}
}
