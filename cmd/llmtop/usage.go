package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"llmtop/internal/export"
	"llmtop/internal/replay"
	"llmtop/internal/session"
	"llmtop/internal/usage"
)

const sinceHelp = "leave out what ended before `WHEN`: today, 12h, 2d, 03:00, \"2026-12-25 03:00\" or all"

func (a *app) usageCommand() *cobra.Command {
	var asJSON bool
	var since, by string
	cmd := &cobra.Command{
		Use:   "usage [TARGET...]",
		Short: "Sum up requests, tokens and energy",
		Long: `Sums the requests in the history, one line a group. TTFT is the time to the
first token. ENERGY is what the GPUs took while they worked; with price_per_kwh
in the config file, it has a COST. RECORDED is the share of the time in which
the screen or llmtop serve ran: the rest is not counted.`,
		SuggestFor: []string{"stats", "tokens", "energy", "cost"},
		Example:    "  llmtop usage --by caller\n  llmtop usage --since 1h\n  llmtop usage --since 7d --by day --json",
		RunE: func(cmd *cobra.Command, args []string) error {
			now := time.Now()
			from, err := readSince(since, now)
			if err != nil {
				return err
			}
			sum := usage.Sum{By: usage.By(by), Zone: time.Local}
			if !slices.Contains(usage.Groupings, sum.By) {
				return badUsage(fmt.Errorf("--by %q is no grouping: use server, model, caller, hour or day", by))
			}
			options, err := a.options(cmd, args)
			if err != nil {
				return err
			}
			err = session.SumUsage(cmd.Context(), options, from, &sum)
			lines := sum.Lines(from, now, a.config.PricePerKWh)
			switch {
			case cmd.Context().Err() != nil:
				return err // sums of a part of the history would pass for the whole
			case asJSON:
				return cmp.Or(export.Lines(cmd.OutOrStdout(), lines), err)
			case len(lines) == 0 && err == nil:
				fmt.Fprintf(cmd.ErrOrStderr(), "No use of a server was recorded%s. The screen and `llmtop serve` record.\n", sinceText(from))
			}
			return cmp.Or(export.Usage(cmd.OutOrStdout(), lines), err)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each group as a line of JSON")
	cmd.Flags().StringVar(&since, "since", "today", sinceHelp)
	cmd.Flags().StringVar(&by, "by", string(usage.ByModel), "one line for each `GROUP`: server, model, caller, hour or day")
	groupings := []string{"server", "model", "caller", "hour", "day"}
	_ = cmd.RegisterFlagCompletionFunc("by", cobra.FixedCompletions(groupings, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// readSince is zero for all that is kept.
func readSince(text string, now time.Time) (time.Time, error) {
	switch text {
	case "all":
		return time.Time{}, nil
	case "today":
		return usage.Midnight(now), nil
	case "yesterday":
		return usage.Midnight(usage.Midnight(now).Add(-time.Hour)), nil
	}
	from := replay.Since(text, now)
	if from.IsZero() {
		return from, badUsage(errors.New(`--since must be today, yesterday, all, a length of time, such as 12h or 2d, or a moment gone by, such as 03:00 or "2026-12-25 03:00"`))
	}
	return from, nil
}

func sinceText(from time.Time) string {
	if from.IsZero() {
		return ""
	}
	return " since " + from.Local().Format(time.DateTime)
}
