package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/spf13/cobra"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/report"
	"llmtop/internal/bench/store"
	"llmtop/internal/live"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
	"llmtop/internal/state"
)

func (a *app) addSweeps(root *cobra.Command) { root.AddCommand(a.benchCommand(), runsCommand()) }

func savedRuns() (store.Store, error) {
	dir, err := state.Dir()
	return store.At(dir), err
}

func (a *app) attachBaselines(ctx context.Context, loop *live.Loop) {
	if runs, err := savedRuns(); err == nil {
		loop.SendBaselines(ctx, runs)
	}
}

// sweeps runs plans on the servers that the loop watches.
func sweeps(loop *live.Loop) (live.Sweeps, error) {
	runs, err := savedRuns()
	return live.Sweeps{Loop: loop, Runs: runs, Hardware: hardware}, err
}

func hardware() *record.Hardware {
	h := &record.Hardware{OS: runtime.GOOS, Arch: runtime.GOARCH, Cores: runtime.NumCPU()}
	if info, err := cpu.Info(); err == nil && len(info) > 0 && info[0].ModelName != "" {
		h.CPU = new(sample.Clean(info[0].ModelName))
	}
	return h
}

// countsFlag is a list such as 1,2,4, which grows if the flag is repeated.
type countsFlag struct{ to *[]int64 }

func (countsFlag) String() string { return "" }
func (countsFlag) Type() string   { return "N,N" }

func (f countsFlag) Set(text string) error {
	counts, err := bench.ParseCounts(text)
	if err == nil && len(counts) == 0 {
		err = errors.New("give a whole number above zero")
	}
	*f.to = append(*f.to, slices.DeleteFunc(counts, func(n int64) bool { return slices.Contains(*f.to, n) })...)
	return err
}

// countFlag is one count above zero.
type countFlag struct{ to *int64 }

func (countFlag) String() string { return "" }
func (countFlag) Type() string   { return "N" }

func (f countFlag) Set(text string) error {
	var counts []int64
	if err := (countsFlag{&counts}).Set(text); err != nil {
		return err
	}
	if len(counts) > 1 {
		return errors.New("give one number, not a list")
	}
	*f.to = counts[0]
	return nil
}

// durationFlag is a time above zero, in seconds if it has no unit.
type durationFlag struct{ to *time.Duration }

func (durationFlag) Type() string { return "duration" }

func (f durationFlag) String() string {
	if *f.to == 0 {
		return "0" // which help shows as no default
	}
	return f.to.String()
}

func (f durationFlag) Set(text string) (err error) {
	*f.to, err = bench.ParseDuration(text)
	return err
}

func (a *app) benchCommand() *cobra.Command {
	plan := bench.Plan{Timeout: bench.DefaultTimeout}
	var asJSON bool
	var tuning tuningOptions
	cmd := &cobra.Command{
		Use:   "bench [TARGET...]",
		Short: "Measure a server's speed with a sweep, and save the run",
		Long: fmt.Sprintf(`Sends a server requests of known size, times them, and saves the run.

  quick   speed for one user and for many, in 30 seconds
  depth   speed as the prompt grows to the context limit
  models  each model from cold, on three tasks, ranked
  load    steady users, or arrivals at a rate, with your prompts or built-in ones

--launch starts a server for each combination of --vary, and ranks them.
--tool and --command measure with no server.

Giving a size runs a grid, of %d steps and %d requests at most.
Exits 1 if a request failed, and 3 if --slo was missed.`, bench.MaxSteps, bench.MaxRequests),
		Example: `  llmtop bench
  llmtop bench --preset models 11434
  llmtop bench --concurrency 1,2,4 --prompt-tokens 128,2k --json 8080
  llmtop bench --preset load --users 8 --duration 1m --slo ttft_p90=2s,decode_p50=20
  llmtop bench --launch 'llama-server -m m.gguf --port {port} -t {t}' --vary t=4,8
  llmtop bench --tool llama-bench --model m.gguf -- -p 512 -n 128`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := tuning.complete(cmd, args, &plan); err != nil {
				return usage(err)
			}
			run, err := a.measure(cmd, args, plan, tuning)
			return finishBench(cmd, run, err, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print the run as one JSON object")
	flags.StringVar(&plan.Preset, "preset", "", strings.Join(bench.PresetNames(), ", ")+" (default quick)")
	flags.StringSliceVar(&plan.Models, "model", nil, "`NAME` of a model to sweep (default: a loaded one, or all for the models preset)")
	flags.Var(countsFlag{&plan.Concurrency}, "concurrency", fmt.Sprintf("requests in flight, up to %d (default 1)", bench.MaxConcurrency))
	flags.Var(countsFlag{&plan.PromptTokens}, "prompt-tokens", "prompt lengths (default 128)")
	flags.Var(countFlag{&plan.GenTokens}, "gen-tokens", "reply length (default 128)")
	flags.Var(countFlag{&plan.Repeat}, "repeat", fmt.Sprintf("requests from each user in a step, up to %d (default 3)", bench.MaxRepeat))
	flags.Var(durationFlag{&plan.Timeout}, "timeout", "how long a request may go without a token")
	flags.Var(countFlag{&plan.Context}, "context", "context length for Ollama to load the model with")
	flags.BoolVar(&plan.Exclusive, "exclusive", false, "nobody else uses the server, so steps may fill a shared KV pool")
	tuning.addFlags(cmd, &plan)
	_ = cmd.RegisterFlagCompletionFunc("preset", cobra.FixedCompletions(bench.PresetNames(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// sweep runs a plan on the servers that args name, or on the only one that is found.
func (a *app) sweep(cmd *cobra.Command, args []string, plan bench.Plan) (record.Run, error) {
	ctx, stderr := cmd.Context(), cmd.ErrOrStderr()
	// A pipe that closes on the progress must not end us before models are put back.
	closed := make(chan os.Signal, 1)
	signal.Notify(closed, syscall.SIGPIPE)
	defer signal.Stop(closed)
	args, picked := cutFarServers(args)
	loop, err := a.newLoop(cmd, args)
	if err != nil {
		return record.Run{}, err
	}
	sweeper, err := sweeps(loop)
	if err != nil {
		return record.Run{}, err
	}
	finish, err := a.record(loop, false)
	if err != nil {
		return record.Run{}, err
	}
	defer finish()
	settling, settled := context.WithCancel(ctx)
	defer settled()
	snapshots := loop.Subscribe(settling)
	defer start(cmd, loop)()
	s := awaitLoaded(settling, snapshots, plan.Timeout, stderr)
	if settled(); ctx.Err() != nil {
		return record.Run{}, ctx.Err()
	}
	if plan.Servers, err = chooseServers(s, len(args) > 0, picked, func(host string) bool { return loop.Link(host) != nil }); err != nil {
		return record.Run{}, err
	}
	warnings, err := sweeper.CheckSweep(ctx, plan)
	if err != nil {
		return record.Run{}, err
	}
	for _, warning := range warnings {
		fmt.Fprintln(stderr, warning.Message)
	}
	return sweeper.Sweep(ctx, plan, showProgress(stderr))
}

// awaitLoaded returns a settled snapshot, once no server is still starting.
func awaitLoaded(ctx context.Context, snapshots <-chan monitor.Snapshot, patience time.Duration, stderr io.Writer) monitor.Snapshot {
	starting := func(e monitor.Server) bool { return e.State == monitor.Loading && e.Model == nil }
	s, ok := live.Settled(ctx, snapshots)
	if i := slices.IndexFunc(s.Servers, starting); i >= 0 {
		fmt.Fprintf(stderr, "waiting for %s to load\n", s.Servers[i].Name)
	}
	for deadline := time.Now().Add(patience); ok && slices.ContainsFunc(s.Servers, starting) && time.Now().Before(deadline); {
		s, ok = <-snapshots
	}
	return s
}

// showProgress prints a line whenever the sweep turns to something else, or has come a tenth further.
func showProgress(w io.Writer) func(bench.Progress) {
	var last string
	var shown float64
	return func(p bench.Progress) {
		if (p.Doing != last || p.Fraction >= shown+0.1) && p.Doing != "" && p.Run.Status == record.Running {
			fmt.Fprintf(w, "%3.0f%%  %s\n", 100*p.Fraction, p.Doing)
			shown = p.Fraction
		}
		last = p.Doing
	}
}

// finishBench prints a run, if one began, and gives the command's error.
func finishBench(cmd *cobra.Command, run record.Run, err error, asJSON bool) error {
	if _, bad := errors.AsType[*bench.UsageError](err); bad {
		return usage(err)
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
		err = errors.Join(err, report.Text(cmd.OutOrStdout(), run, reportWidth(cmd.OutOrStdout())))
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
