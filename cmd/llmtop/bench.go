package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/report"
	"llmtop/internal/bench/store"
)

func (a *app) benchCommand() *cobra.Command {
	plan := bench.Plan{Timeout: bench.DefaultTimeout}
	var asJSON bool
	var tuning tuningOptions
	cmd := &cobra.Command{
		Use:        "bench [TARGET...]",
		Short:      "Measure a server's speed with a sweep, and save the run",
		SuggestFor: []string{"benchmark", "sweep", "load"},
		Long: fmt.Sprintf(`Sends a server requests of known size, times them, and saves the run.

  quick   speed for one user and for many, in 30 seconds
  depth   speed as the prompt grows to the context limit
  models  each model from cold, on three tasks, ranked
  grid    every --concurrency with every --prompt-tokens
  load    steady users or arrivals at a rate, with your prompts or built-in ones
  agent   conversations that grow over a shared start, with the prompt cache on

--launch starts a server for each combination of --vary, in turns, until one
is shown to be the fastest or --budget is spent.
--tool and --command measure with no server.

Giving a size runs a grid, of %d steps and %d requests at most.
Exits 1 if a request failed, and 3 if --slo was missed.`, bench.MaxSteps, bench.MaxRequests),
		Example: `  llmtop bench
  llmtop bench --preset models 11434
  llmtop bench --concurrency 1,2,4 --prompt-tokens 128,2k --json 8080
  llmtop bench --preset load --users 8 --duration 1m --slo ttft_p90=2s
  llmtop bench --launch 'llama-server -m m.gguf --port {port} -t {t}' \
      --vary t=4,8
  llmtop bench --tool llama-bench --model m.gguf -- -p 512 -n 128`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := tuning.complete(cmd, args, &plan); err != nil {
				return badUsage(err)
			}
			run, err := a.measure(cmd, args, plan, tuning)
			return finishBench(cmd, run, err, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print the run as one JSON object")
	flags.StringVar(&plan.Preset, "preset", "", "the `NAME` of a sweep: "+strings.Join(bench.PresetNames(), ", ")+" (default quick)")
	flags.StringSliceVar(&plan.Models, "model", nil, "`NAME` of a model to sweep (default: a loaded one, or all for the models preset)")
	flags.Var(countsFlag{&plan.Concurrency}, "concurrency", fmt.Sprintf("requests in flight, up to %d (default 1)", bench.MaxConcurrency))
	flags.Var(countsFlag{&plan.PromptTokens}, "prompt-tokens", "prompt lengths (default 128)")
	flags.Var(countFlag{&plan.GenTokens}, "gen-tokens", "reply length (default 128)")
	flags.Var(countFlag{&plan.Repeat}, "repeat", fmt.Sprintf("requests from each user in a step, up to %d (default 3; in a grid, more for a minute if they scatter)", bench.MaxRepeat))
	flags.Var(durationFlag{&plan.Timeout, bench.ParseDuration}, "timeout", "how long a request may go without a token, and putting models back may take")
	flags.Var(countFlag{&plan.Context}, "context", "context length for Ollama to load the model with")
	flags.BoolVar(&plan.Exclusive, "exclusive", false, "nobody else uses the server, so steps may fill a shared KV pool")
	tuning.addFlags(cmd, &plan)
	_ = cmd.RegisterFlagCompletionFunc("preset", cobra.FixedCompletions(bench.PresetNames(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// finishBench prints a run, if one began, and gives the command's error.
func finishBench(cmd *cobra.Command, run record.Run, err error, asJSON bool) error {
	if _, bad := errors.AsType[*bench.UsageError](err); bad {
		return badUsage(err)
	}
	if run.ID == "" {
		return err
	}
	if asJSON {
		data, failed := store.Encode(run)
		if failed == nil {
			_, failed = cmd.OutOrStdout().Write(data)
		}
		err = errors.Join(err, failed)
	} else {
		out, width := textOut(cmd)
		err = errors.Join(err, report.Text(out, run, width))
	}
	switch {
	case err != nil:
		return err
	case run.Status == record.Cancelled:
		return exitError{code: exitInterrupted}
	case run.Error != nil:
		return errors.New(*run.Error)
	case len(run.Missed()) > 0:
		return exitError{exitThreshold, errors.New(report.Missed(run))}
	}
	return nil
}
