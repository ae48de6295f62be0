package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/sample"
	"llmtop/internal/units"
)

func runsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "runs",
		Short:   "List the saved sweeps, newest first",
		Example: "  llmtop runs\n  llmtop runs --json | jq -r '.[0].id'",
		Args:    atMostArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			saved, err := savedRuns()
			if err != nil {
				return err
			}
			runs, damaged := saved.List()
			for _, err := range damaged {
				fmt.Fprintln(cmd.ErrOrStderr(), "llmtop:", sample.Clean(err.Error()))
			}
			switch {
			case asJSON:
				return json.NewEncoder(cmd.OutOrStdout()).Encode(record.List[record.Run](runs))
			case len(runs) == 0:
				fmt.Fprintln(cmd.ErrOrStderr(), "No runs are saved yet: make one with `llmtop bench`.")
				return nil
			}
			out, _ := textOut(cmd)
			return printRuns(out, runs)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON list of the runs, without their requests")
	return cmd
}

func printRuns(w io.Writer, runs []record.Run) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RUN\tSTATUS\tPRESET\tSERVER\tENGINE\tMODEL\tTOK/S\tHARDWARE\tFLAGS")
	for _, run := range runs {
		head := fmt.Sprintf("%s\t%s\t%s", run.ID, run.Status, run.Preset)
		if len(run.Setups) == 0 {
			fmt.Fprintln(table, head+strings.Repeat("\t"+units.Unknown, 6))
		}
		for _, s := range run.Setups {
			engine := strings.TrimSpace(s.Engine + " " + *cmp.Or(s.Version, new("")))
			var speed *float64
			for _, step := range run.Steps {
				if step.Subject == s.Subject && step.Name != summary.Cold {
					speed = cmp.Or(speed, step.Summary.DecodeTokS.Mean)
				}
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", head, s.ServerID, engine, strings.TrimSpace(s.Model+" "+s.Variant),
				figure(speed, 1, 1), describeHardware(s.Hardware), cmp.Or(strings.Join(s.Flags, " "), units.Unknown))
			head = "\t\t"
		}
	}
	return table.Flush()
}

func describeHardware(h *record.Hardware) string {
	if h == nil {
		return units.Unknown
	}
	parts := []string{fmt.Sprintf("%d × %s", h.Cores, *cmp.Or(h.CPU, &h.Arch))}
	if h.MemoryBytes != nil {
		parts = append(parts, figure(h.MemoryBytes, 1<<30, 0)+" GiB")
	}
	return strings.Join(append(parts, h.GPUs...), ", ")
}

func figure[N int64 | float64](n *N, unit float64, decimals int) string {
	if n == nil {
		return units.Unknown
	}
	return strconv.FormatFloat(float64(*n)/unit, 'f', decimals, 64)
}
