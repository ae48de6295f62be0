package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"llmtop/internal/bench/compare"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/report"
	"llmtop/internal/bench/store"
	"llmtop/internal/session"
)

// formatFlags adds --format and --json, and returns the way to read them.
func formatFlags(cmd *cobra.Command) func() (report.Format, error) {
	name := cmd.Flags().String("format", "text", "`FORMAT` is one of "+strings.Join(report.Formats(), ", "))
	asJSON := cmd.Flags().Bool("json", false, "the same as --format json")
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(report.Formats(), cobra.ShellCompDirectiveNoFileComp))
	return func() (report.Format, error) {
		if *asJSON && cmd.Flags().Changed("format") {
			return "", errors.New("give --format or --json, not both")
		}
		if *asJSON {
			return "json", nil
		}
		return report.ParseFormat(*name)
	}
}

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report [RUN]",
		Short: "Print a saved run as text, Markdown, HTML, CSV, JSON or one line",
		Long:  "Prints a saved run. RUN is an id, a unique prefix of one, a file, - for\nstandard input, or last, the default.",
		Example: `  llmtop report last
  llmtop report 20261225-1402 --format html > run.html
  llmtop report run.json --format markdown >> "$GITHUB_STEP_SUMMARY"`,
		Args: atMostArgs(1),
	}
	chosen := formatFlags(cmd)
	requests := cmd.Flags().Bool("requests", false, "with --format csv, a row for each request instead of each step")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		format, err := chosen()
		if err != nil {
			return badUsage(err)
		}
		if *requests && format != "csv" {
			return badUsage(errors.New("--requests needs --format csv"))
		}
		runs, err := openRuns(cmd, append(args, "last")[:1])
		switch {
		case err != nil:
			return err
		case *requests:
			return report.RequestsCSV(cmd.OutOrStdout(), runs[0])
		}
		out, width := reportOut(cmd, format)
		return report.Run(out, runs[0], format, width)
	}
	return cmd
}

func compareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare RUN RUN...",
		Short: "Show what differed between runs, and what changed",
		Long:  "Shows what differed between each later run and the first, and what changed.\nRUN is an id, a unique prefix of one, a file, - for standard input, or last.",
		Example: `  llmtop compare 20261225-1402 last
  llmtop compare main.json branch.json --max-drop 5 --format markdown`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < 2 {
				return errors.New("compare needs two runs or more, the baseline first: `llmtop runs` lists the saved ones")
			}
			return nil
		},
	}
	chosen := formatFlags(cmd)
	drop := cmd.Flags().String("max-drop", "", "exit 3 when a speed fell by more than `PERCENT`, and by more than the noise")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		format, err := chosen()
		if err != nil {
			return badUsage(err)
		}
		var maxDrop *float64
		if cmd.Flags().Changed("max-drop") {
			percent, err := strconv.ParseFloat(strings.TrimSuffix(*drop, "%"), 64)
			inRange := percent >= 0 && percent <= 100
			if err != nil || !inRange {
				return badUsage(fmt.Errorf("--max-drop %q is not a percentage from 0 to 100", *drop))
			}
			maxDrop = &percent
		}
		runs, err := openRuns(cmd, args)
		if err != nil {
			return err
		}
		c := compare.Runs(runs, maxDrop)
		out, width := reportOut(cmd, format)
		err = report.Comparison(out, c, format, width)
		if err != nil || maxDrop == nil {
			return err
		}
		for _, later := range c.Runs {
			if !later.Comparable() {
				return fmt.Errorf("%s has no measured step of the baseline's size, so --max-drop checked nothing: run both with the same --concurrency, --prompt-tokens and --gen-tokens", later.ID)
			}
		}
		if c.Regressions > 0 {
			return exitError{exitThreshold, fmt.Errorf("a speed fell by more than %g%%, and by more than the noise", *maxDrop)}
		}
		return nil
	}
	return cmd
}

func openRuns(cmd *cobra.Command, refs []string) ([]record.Run, error) {
	// A file opens even where there is no state folder.
	saved, _ := session.SavedRuns()
	runs := make([]record.Run, len(refs))
	for i, ref := range refs {
		var err error
		if ref != "-" {
			runs[i], err = saved.Open(ref)
		} else {
			runs[i], err = store.Decode(cmd.InOrStdin())
			if err != nil {
				err = fmt.Errorf("standard input: %w", err)
			}
		}
		if err != nil {
			return nil, withFix(err, "name a run's file, or an id that `llmtop runs` lists")
		}
	}
	return runs, nil
}

// reportOut wraps only the formats that are meant for a terminal.
func reportOut(cmd *cobra.Command, format report.Format) (out io.Writer, width int) {
	if format == "text" || format == "status" {
		return textOut(cmd)
	}
	return cmd.OutOrStdout(), unwrapped
}
