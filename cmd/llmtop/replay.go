package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"llmtop/internal/console"
	"llmtop/internal/replay"
	"llmtop/internal/screen"
	"llmtop/internal/session"
	"llmtop/internal/ui"
)

// playOptions are the flags of `replay` and `demo`.
type playOptions struct {
	asJSON  bool
	speed   float64
	seek    string
	noMouse bool
}

func (p *playOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&p.asJSON, "json", false, "print each snapshot as a line of JSON, without waiting")
	cmd.Flags().Float64Var(&p.speed, "speed", 1, "play `N` times as fast as it happened")
	cmd.Flags().StringVar(&p.seek, "seek", "", "begin at `WHEN`: 03:00, \"2026-12-25 03:00\", 90s after the start, or -10m before the end")
	addMouseFlag(cmd, &p.noMouse)
}

func (a *app) replayCommand() *cobra.Command {
	var p playOptions
	cmd := &cobra.Command{
		Use:     "replay [FILE]",
		Short:   "Play the history, or a file that --record wrote",
		Example: "  llmtop replay --seek 02:55 --speed 4\n  llmtop replay --json bug.gz | jq '.servers[0].decode_tok_s'",
		Args:    atMostArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				r, err := replay.OpenFile(args[0])
				if err != nil {
					return withFix(err, "name a file that --record wrote, or none to play the history")
				}
				return p.play(cmd, r, "replay")
			}
			r, err := session.OpenHistory(cmd.Context())
			if err != nil {
				return err
			}
			return p.play(cmd, r, "replay")
		},
	}
	p.addFlags(cmd)
	return cmd
}

func (p *playOptions) play(cmd *cobra.Command, r *replay.Recording, label string) error {
	if !(p.speed >= 0.02 && p.speed <= 10_000) {
		return badUsage(errors.New("--speed must be from 0.02 to 10000"))
	}
	player := replay.NewPlayer(r)
	first, last := player.Span()
	var from time.Time
	if p.seek != "" {
		var err error
		from, err = replay.Moment(p.seek, first, last)
		if err != nil {
			return badUsage(fmt.Errorf("--seek %w", err))
		}
		player.Seek(from)
	}
	if p.asJSON || !hasScreen(cmd, "here is a table for each round") {
		return printer(cmd, p.asJSON).Recording(cmd.Context(), r, from, label)
	}
	if first.IsZero() {
		return console.ErrNothingRecorded
	}
	ctx := cmd.Context()
	options := ui.Options{Interval: r.Interval(ctx), Label: label, Speed: p.speed, NoMouse: p.noMouse}
	return screenError(ctx, screen.Replay(ctx, player, options))
}
