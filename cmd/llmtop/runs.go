package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/report"
	"llmtop/internal/session"
	"llmtop/internal/text"
)

func runsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "runs",
		Short:   "List the saved sweeps, newest first",
		Example: "  llmtop runs\n  llmtop runs --json | jq -r '.[0].id'",
		Args:    atMostArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			saved, err := session.SavedRuns()
			if err != nil {
				return err
			}
			runs, damaged := saved.List()
			for _, err := range damaged {
				fmt.Fprintln(cmd.ErrOrStderr(), "llmtop:", text.Clean(err.Error()))
			}
			switch {
			case asJSON:
				return json.NewEncoder(cmd.OutOrStdout()).Encode(record.List[record.Run](runs))
			case len(runs) == 0:
				fmt.Fprintln(cmd.ErrOrStderr(), "No runs are saved yet: make one with `llmtop bench`.")
				return nil
			}
			out, width := textOut(cmd)
			return report.List(out, runs, width)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON list of the runs, without their requests")
	return cmd
}
