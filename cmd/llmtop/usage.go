package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"llmtop/internal/export"
	"llmtop/internal/monitor"
	"llmtop/internal/replay"
	"llmtop/internal/session"
	sums "llmtop/internal/usage"
)

const sinceHelp = "leave out what ended before `WHEN`: today, 12h, 2d, 03:00, \"2026-12-25 03:00\" or all"

func (a *app) requestsCommand() *cobra.Command {
	var asJSON, follow bool
	var since string
	var last int
	cmd := &cobra.Command{
		Use:   "requests [TARGET...]",
		Short: "List the requests that have ended",
		Long: `Prints the requests in the history, one a line and the latest last: who sent each,
its tokens, and how long it took. The screen and llmtop serve record them.`,
		SuggestFor: []string{"calls", "callers", "clients"},
		Example:    "  llmtop requests --last 20\n  llmtop requests --follow\n  llmtop requests --json --since today | jq 'select(.ttft_ms > 5000)'",
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("last") && last < 1 {
				return usage(errors.New("--last must be 1 or more"))
			}
			if last > 0 && !cmd.Flags().Changed("since") {
				since = "all"
			}
			from, err := readSince(since, time.Now())
			if err != nil {
				return err
			}
			options, err := a.options(cmd, args)
			if err != nil {
				return err
			}
			var table export.RequestTable
			shown := 0
			err = session.ListRequests(cmd.Context(), options, session.Recent{Since: from, Last: last}, follow, func(list []monitor.Request) error {
				shown += len(list)
				if asJSON {
					return export.Lines(cmd.OutOrStdout(), list)
				}
				return table.Write(cmd.OutOrStdout(), list)
			})
			if err == nil && shown == 0 && !asJSON {
				fmt.Fprintf(cmd.ErrOrStderr(), "No request was recorded%s. The screen and `llmtop serve` record.\n", sinceText(from))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each request as a line of JSON")
	cmd.Flags().StringVar(&since, "since", "1h", sinceHelp)
	cmd.Flags().IntVarP(&last, "last", "n", 0, "print only the last `N`, however old unless --since is given")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing requests as they end")
	return cmd
}

func (a *app) usageCommand() *cobra.Command {
	var asJSON bool
	var since, by string
	cmd := &cobra.Command{
		Use:   "usage [TARGET...]",
		Short: "Sum up requests, tokens and energy",
		Long: `Sums the requests in the history, one line a group. TTFT is the time to the first
token. ENERGY is what the GPUs took while they worked; with price_per_kwh in the
config file, it has a COST. RECORDED is the share of the time in which the screen
or llmtop serve ran: the rest is not counted.`,
		SuggestFor: []string{"stats", "tokens", "energy", "cost"},
		Example:    "  llmtop usage --by caller\n  llmtop usage --since 1h\n  llmtop usage --since 7d --by day --json",
		RunE: func(cmd *cobra.Command, args []string) error {
			now := time.Now()
			from, err := readSince(since, now)
			if err != nil {
				return err
			}
			sum := sums.Sum{By: sums.By(by), Zone: time.Local}
			if !slices.Contains(sums.Groupings, sum.By) {
				return usage(fmt.Errorf("--by %q is no grouping: use server, model, caller, hour or day", by))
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
	cmd.Flags().StringVar(&by, "by", string(sums.ByModel), "one line for each `GROUP`: server, model, caller, hour or day")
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
		return sums.Midnight(now), nil
	case "yesterday":
		return sums.Midnight(sums.Midnight(now).Add(-time.Hour)), nil
	}
	from := replay.Since(text, now)
	if from.IsZero() {
		return from, usage(errors.New(`--since must be today, yesterday, all, a length of time, such as 12h or 2d, or a moment gone by, such as 03:00 or "2026-12-25 03:00"`))
	}
	return from, nil
}

func sinceText(from time.Time) string {
	if from.IsZero() {
		return ""
	}
	return " since " + from.Local().Format(time.DateTime)
}
