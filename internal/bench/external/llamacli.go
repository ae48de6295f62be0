package external

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

var (
	cliTiming = text.Pattern(`(load|prompt eval|eval) time = +([\d.,]+) ms(?: / +(\d+) (?:tokens|runs).*, +([\d.,]+) tokens per second)?`)
	// From late 2025 llama-cli is a chat program that prints only this, and llama-completion is the old one.
	cliSpeeds = text.Pattern(`\[ Prompt: ([\d.,]+) t/s \| Generation: ([\d.,]+) t/s \]`)
	// A build is written as "5649 (abc)", "b9222-abc" or "0.7.0 (build 11669, commit abc)".
	cliBuild = text.Pattern(`(?:^| )(?:build|version|build_info) *: (?:(\d+) \((\w+)\)|b(\d+)-(\w+)|\S+ \(build (\d+), commit (\w+)\))`)
)

// takeSizes moves into the plan the flags that mean sizes to llama-bench, and something else to llama-cli.
func takeSizes(plan bench.Plan, args []string) (bench.Plan, []string) {
	var rest []string
	for i := 0; i < len(args); i++ {
		var counts []int64
		if i+1 < len(args) {
			counts, _ = bench.ParseCounts(args[i+1])
		}
		flag := args[i]
		if len(counts) == 0 {
			rest = append(rest, flag)
			continue
		}
		switch flag {
		case "-p", "--n-prompt":
			plan.PromptTokens = counts
		case "-n", "--n-gen":
			plan.GenTokens = counts[0]
		case "-r", "--repetitions":
			plan.Repeat = counts[0]
		default:
			rest = append(rest, flag)
			continue
		}
		i++
	}
	return plan, rest
}

func (l Local) llamaCLI(ctx context.Context, cli tool, extra []string) (record.Run, error) {
	l.Plan, extra = takeSizes(l.Plan, extra)
	if len(l.Plan.PromptTokens) > 1 {
		return record.Run{}, bench.Usage("without llama-bench, give one prompt length")
	}
	out, err := l.begin("tool", "--prompt-tokens", "--gen-tokens", "--repeat")
	if err != nil {
		return record.Run{}, err
	}
	out.Limit(record.NoteLlamaCLI, "the figures are from %s's timing lines, in place of llama-bench's: each round loads the model anew, "+
		"the prompt's length is rough, and there is no server, queue or time to first token", cli.name())
	gen := cmp.Or(l.Plan.GenTokens, 128)
	flags := commandLine{"-p", bench.Prompt(cmp.Or(cmp.Or(l.Plan.PromptTokens...), 128)), "-n", strconv.FormatInt(gen, 10), "--ignore-eos", "-st"}
	// Without it, older builds wrap the prompt in a chat. Newer ones refuse it.
	takesNoCnv := prints(ctx, slices.Concat(cli.args, commandLine{"--help"}), "-no-cnv")
	if takesNoCnv {
		flags = append(flags, "-no-cnv")
	}
	var each []series
	for _, model := range l.Plan.Models {
		args := slices.Concat(cli.args, commandLine{"-m", model}, flags, extra)
		who := record.Subject{ServerID: sample.ServerID{Host: l.Host, Key: cli.name()}.String(), Model: modelName(model)}
		if slices.ContainsFunc(each, func(s series) bool { return s.setup.Subject == who }) {
			who.Model = text.Scrub(model)
		}
		each = append(each, series{
			setup: record.Setup{Subject: who, Engine: cli.name(), Flags: text.ScrubArgs(extra), Hardware: l.Hardware},
			run: func(setup *record.Setup) (record.Request, []string, error) {
				return l.runCLI(ctx, cli, args, gen, setup)
			},
		})
	}
	out.Progress.Subjects(len(each))
	out.Repeat(ctx, l.repeats(), false, func(int) {
		for i := range each {
			if ctx.Err() == nil && out.Setup(each[i].setup).Error == nil {
				each[i].next(ctx, out)
			}
		}
	})
	return out.Finish(ctx)
}

// prints reports whether a command's output holds a word.
func prints(ctx context.Context, args commandLine, word string) bool {
	found := false
	_, _ = runProgram(ctx, args, bench.AskTimeout, false, func(line []byte, _ bool) {
		found = found || strings.Contains(string(line), word)
	})
	return found
}

func (l Local) runCLI(ctx context.Context, cli tool, args commandLine, gen int64, setup *record.Setup) (record.Request, []string, error) {
	r := record.Request{GenTokens: &gen}
	tail, err := runProgram(ctx, args, l.Plan.Patience(), true, func(line []byte, _ bool) { readCLI(string(line), &r, setup) })
	if err == nil && r.DecodeTokS == nil {
		err = errors.New(cli.name() + " printed no timing lines")
	}
	r.Server.DecodeTokS, r.TPOTMs = r.DecodeTokS, summary.Ratio(1000, maybe.Value(r.DecodeTokS))
	if err == nil && setup.Version == nil {
		version := slices.Concat(cli.args, commandLine{"--version"})
		_, _ = runProgram(ctx, version, bench.AskTimeout, false, func(line []byte, _ bool) { readCLI(string(line), new(record.Request), setup) })
	}
	return r, tail, err
}

func readCLI(line string, r *record.Request, setup *record.Setup) {
	figure := func(text string) *float64 {
		n, _ := strconv.ParseFloat(strings.ReplaceAll(text, ",", "."), 64) // some builds follow the locale
		return bench.Positive(&n)
	}
	build := cliBuild().FindStringSubmatch(line)
	if build != nil && setup.Version == nil {
		number, commit := cmp.Or(build[1], build[3], build[5]), cmp.Or(build[2], build[4], build[6])
		setup.Version = bench.Text("b" + number + "-" + commit)
	}
	speeds := cliSpeeds().FindStringSubmatch(line)
	if speeds != nil {
		r.PromptTokS, r.DecodeTokS = figure(speeds[1]), figure(speeds[2])
	}
	timing := cliTiming().FindStringSubmatch(line)
	if timing == nil {
		return
	}
	phase, ms, tokens, speed := timing[1], figure(timing[2]), timing[3], figure(timing[4])
	switch phase {
	case "load":
		r.LoadMs = ms
	case "eval":
		r.Server.DecodeMs, r.DecodeTokS = ms, speed
	default:
		r.Server.PromptMs, r.PromptTokS = ms, speed
		n, err := strconv.ParseInt(tokens, 10, 32)
		if err == nil {
			r.PromptTokens = &n
		}
	}
}
