package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"llmtop/internal/bench"
	"llmtop/internal/bench/external"
	"llmtop/internal/bench/record"
	"llmtop/internal/config"
	"llmtop/internal/discover"
	"llmtop/internal/probe"
	"llmtop/internal/session"
	"llmtop/internal/text"
)

// tuningOptions are the flags of `bench` that are not fields of its plan as they stand.
type tuningOptions struct {
	launch, command, tool, dataset string
	vary, labels, slo              []string
	seed                           uint64
	axes                           []external.Axis
}

func (o *tuningOptions) addFlags(cmd *cobra.Command, plan *bench.Plan) {
	flags, load := cmd.Flags(), &plan.Load
	flags.SortFlags = false
	flags.StringArrayVar(&o.labels, "label", nil, "record `KEY=VALUE` in the run, such as a branch or a commit")
	flags.StringArrayVar(&o.slo, "slo", nil, "exit 3 unless these `LIMITS` hold, as in ttft_p90=2s,decode_p50=20")
	flags.Var(countFlag{&load.Users}, "users", "load: users, each of whom asks again when answered (default 4)")
	flags.Func("rate", "load: `R` requests a second at random times, in place of users", func(text string) (err error) {
		load.Rate, err = bench.ParseRate(text)
		return err
	})
	flags.Var(durationFlag{&load.Duration, bench.ParseDuration}, "duration", "load: how long to start requests for (default 30s)")
	flags.Var(countFlag{&load.Requests}, "requests", "load: how many requests to send")
	flags.StringVar(&o.dataset, "dataset", "", "load: prompts from `FILE`: JSON, JSON lines, CSV or text")
	flags.Var(countFlag{&load.MaxPromptTokens}, "max-prompt-tokens", "load: leave out longer prompts")
	flags.Var(countFlag{&load.MaxContext}, "max-context", "load: leave out prompts that are longer with their reply")
	flags.Uint64Var(&o.seed, "seed", bench.DefaultSeed, "load: `N` decides the sample of prompts and the arrival times")
	flags.Var(countFlag{&plan.Turns}, "turns", "agent: turns of each conversation (default 6)")
	flags.StringVar(&o.launch, "launch", "", "start a server with `COMMAND`, which has {port} and each {NAME} of --vary")
	flags.StringArrayVar(&o.vary, "vary", nil, "try each of `NAME=A,B`; on a running Ollama, NAME is ctx")
	flags.Var(countFlag{&plan.Rounds}, "rounds", "measure each setting so many times (default: until one wins, within --budget)")
	flags.Var(durationFlag{&plan.Budget, bench.ParseDuration}, "budget", "how long --vary may repeat its settings (default 5m, and 12 rounds at most)")
	flags.StringVar(&o.tool, "tool", "", "run `llama-bench`, or 'llama bench', on --model FILE, with any arguments after --")
	flags.StringVar(&o.command, "command", "", "run `COMMAND` once a repeat, and read its last JSON line with decode_tok_s")
}

// complete checks the command line, and puts the rest of it in the plan.
func (o *tuningOptions) complete(cmd *cobra.Command, args []string, plan *bench.Plan) (err error) {
	given := slices.DeleteFunc([]string{"launch", "command", "tool"}, func(name string) bool { return !cmd.Flags().Changed(name) })
	argsAreTheTools := cmd.Flags().Changed("tool") && cmd.ArgsLenAtDash() == 0
	switch {
	case len(given) > 1:
		return fmt.Errorf("give --%s or --%s, not both", given[0], given[1])
	case len(given) == 1 && len(args) > 0 && !argsAreTheTools:
		return fmt.Errorf("--%s takes no target, but got %q: quote a command whole, and put a tool's arguments after --", given[0], text.Scrub(args[0]))
	case len(given) == 1 && o.launch+o.command+o.tool == "":
		return fmt.Errorf("--%s is empty", given[0])
	}
	plan.SLO = strings.Join(o.slo, ",")
	plan.Labels, err = bench.ParseLabels(o.labels)
	if err != nil {
		return err
	}
	if cmd.Flags().Changed("seed") {
		plan.Load.Seed = &o.seed
	}
	o.axes, err = external.ParseAxes(o.vary)
	if err != nil {
		return err
	}
	if len(given) == 0 && len(o.axes) > 0 {
		if len(o.axes) > 1 || o.axes[0].Name != "ctx" || plan.Context != 0 {
			return errors.New("--vary needs --launch or --command; on a running Ollama, ctx alone can be varied, in place of --context")
		}
		plan.Contexts, err = bench.ParseCounts(strings.Join(o.axes[0].Values, ","))
		if err != nil {
			return fmt.Errorf("--vary ctx: %w", err)
		}
		plan.Context = plan.Contexts[0]
	}
	repeats := plan.Rounds != 0 || plan.Budget != 0
	if repeats && len(given)+len(o.axes) == 0 {
		return errors.New("--rounds and --budget belong to --vary, --launch, --tool and --command: on a running server, use --repeat")
	}
	if cmd.Flags().Changed("dataset") {
		return withFix(plan.ReadDataset(cmd.Context(), o.dataset), datasetFix)
	}
	return plan.Validate()
}

// measure runs the plan in the way that the flags choose.
func (a *app) measure(cmd *cobra.Command, args []string, plan bench.Plan, o tuningOptions) (record.Run, error) {
	if o.launch+o.command+o.tool == "" {
		return a.sweep(cmd, args, plan)
	}
	runs, err := session.SavedRuns()
	if err != nil {
		return record.Run{}, err
	}
	ctx, progress := cmd.Context(), newProgress(cmd)
	defer progress.Clear()
	local := external.Local{Plan: plan, Axes: o.axes, Host: probe.Hostname(), Hardware: session.Hardware(), Runs: runs, Report: progress.Show}
	switch {
	case o.tool != "":
		return local.Tool(ctx, o.tool, args)
	case o.command != "":
		return local.Command(ctx, o.command)
	}
	return local.Launch(ctx, o.launch, a.attach)
}

// attach watches a launched server until ctx ends, and returns once it takes requests.
func (a *app) attach(ctx context.Context, url, key string) (bench.Target, error) {
	key, err := config.CheckKey(cmp.Or(key, a.apiKey, os.Getenv("LLMTOP_API_KEY")))
	if err != nil {
		return bench.Target{}, badUsage(err)
	}
	options := session.Options{Version: buildVersion(), Interval: a.interval, Logs: a.logs, BandwidthGBs: a.bandwidthGBs, Warn: a.warn}
	return session.WatchLaunched(ctx, options, discover.Target{URL: url, Key: key, Insecure: a.insecure})
}
