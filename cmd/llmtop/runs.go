package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
	"llmtop/internal/session"
	"llmtop/internal/text"
	"llmtop/internal/text/format"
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
			_, err = io.WriteString(out, text.Table{Rows: runRows(runs)}.Fit(width, "HARDWARE", "SERVER", "ENGINE", "FLAGS"))
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON list of the runs, without their requests")
	return cmd
}

// runRows has a row for each model of each run, under the titles.
func runRows(runs []record.Run) [][]string {
	rows := [][]string{strings.Fields("RUN STATUS PRESET SERVER ENGINE MODEL TOK/S HARDWARE FLAGS")}
	for _, run := range runs {
		head := []string{run.ID, string(run.Status), run.Preset}
		if len(run.Setups) == 0 {
			rows = append(rows, append(head, slices.Repeat([]string{format.Unknown}, 6)...))
		}
		for _, s := range run.Setups {
			var speed *float64
			for _, step := range run.StepsOf(s.Subject) {
				if step.Name != summary.Cold {
					speed = cmp.Or(speed, step.Summary.DecodeTokS.Mean)
				}
			}
			rows = append(rows, append(head, s.ServerID, strings.TrimSpace(s.Engine+" "+maybe.Value(s.Version)), strings.TrimSpace(s.Model+" "+s.Variant),
				format.Figure(speed, format.Number), describeHardware(s.Hardware), cmp.Or(strings.Join(s.Flags, " "), format.Unknown)))
			head = make([]string, len(head))
		}
	}
	return rows
}

func describeHardware(h *record.Hardware) string {
	if h == nil {
		return format.Unknown
	}
	parts := []string{fmt.Sprintf("%d × %s", h.Cores, *cmp.Or(h.CPU, &h.Arch))}
	if h.MemoryBytes != nil {
		parts = append(parts, fmt.Sprintf("%.0f GiB", float64(*h.MemoryBytes)/(1<<30)))
	}
	return strings.Join(append(parts, h.GPUs...), ", ")
}
