package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"llmtop/internal/bench/record"
)

// printRun is what `bench` ends with: each subject's steps and verdict, the ranking, and what to doubt.
func printRun(w io.Writer, run record.Run) {
	for _, setup := range run.Setups {
		fmt.Fprintf(w, "%s on %s\n", strings.TrimSpace(setup.Model+" "+setup.Variant), setup.ServerID)
		printSteps(w, run, setup.Subject)
		if setup.Verdict != nil {
			fmt.Fprintln(w, setup.Verdict.Message)
		}
		if setup.Error != nil {
			fmt.Fprintln(w, "Stopped:", *setup.Error)
		}
		fmt.Fprintln(w)
	}
	if len(run.Ranking) > 0 {
		table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "RANK\tSERVER\tMODEL\tSCORE\tTOK/S\tTTFT MS\tLOAD S\tSIZE GB\tPEAK GiB\tON GPU %")
		for _, r := range run.Ranking {
			fmt.Fprintln(table, strings.Join([]string{
				figure(r.Rank, 1, 0), r.ServerID, r.Model, figure(r.Score, 1, 0), figure(r.DecodeTokS, 1, 1), figure(r.TTFTMs, 1, 0),
				figure(r.LoadMs, 1e3, 1), figure(r.ModelBytes, 1e9, 2), figure(r.PeakMemoryBytes, 1<<30, 2), figure(r.GPUShare, 0.01, 0),
			}, "\t"))
		}
		_ = table.Flush()
		fmt.Fprintln(w)
	}
	for _, event := range run.Events {
		fmt.Fprintf(w, "Event: %s\n", event.Message)
	}
	for _, limitation := range run.Limitations {
		fmt.Fprintf(w, "Limit: %s\n", limitation.Message)
	}
	fmt.Fprintf(w, "Run %s, %s.\n", run.ID, run.Status)
}

func printSteps(w io.Writer, run record.Run, who record.Subject) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "USERS\tPROMPT\tREPLY\tTOK/S EACH\tTOK/S ALL\tPROMPT/S\tTTFT MS\tP99\tCEILING %\tPEAK GiB\tFAILED\t")
	var notes []string
	for _, step := range run.Steps {
		if step.Subject != who || step.Skipped != nil {
			continue
		}
		s, prompt := step.Summary, cmp.Or(step.Name, figure(step.PromptTokens, 1, 0))
		fmt.Fprintf(table, "%d\t%s\t%d\t%s\t%d/%d\t\n", step.Concurrency, prompt, step.GenTokens, strings.Join([]string{
			figure(s.DecodeTokS.Mean, 1, 1), figure(s.ThroughputTokS, 1, 1), figure(s.PromptTokS.Mean, 1, 0), figure(s.TTFTMs.P50, 1, 0),
			figure(s.TTFTMs.P99, 1, 0), figure(s.CeilingUsed, 0.01, 0), figure(s.PeakMemoryBytes, 1<<30, 2),
		}, "\t"), s.Failed, s.Requests)
		for _, note := range step.Notes {
			notes = append(notes, fmt.Sprintf("Note (%d × %s): %s\n", step.Concurrency, prompt, note.Message))
		}
	}
	_ = table.Flush()
	fmt.Fprint(w, strings.Join(notes, ""))
}
