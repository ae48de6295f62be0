package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"llmtop/internal/export"
	"llmtop/internal/monitor"
	"llmtop/internal/session"
)

func (a *app) requestsCommand() *cobra.Command {
	var asJSON, follow bool
	var since string
	var last int
	cmd := &cobra.Command{
		Use:   "requests [TARGET...]",
		Short: "List the requests that have ended",
		Long: `Prints the requests in the history, the latest last: who sent each, its tokens,
and how long it took. The screen and llmtop serve record them.`,
		SuggestFor: []string{"calls", "callers", "clients"},
		Example:    "  llmtop requests --last 20\n  llmtop requests --follow\n  llmtop requests --json --since today | jq 'select(.ttft_ms > 5000)'",
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("last") && last < 1 {
				return badUsage(errors.New("--last must be 1 or more"))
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
