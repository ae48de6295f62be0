package bench

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/engines"
	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

var (
	cliTiming = sample.Pattern(`(load|prompt eval|eval) time = +([\d.,]+) ms(?: / +(\d+) (?:tokens|runs).*, +([\d.,]+) tokens per second)?`)
	// From late 2025 llama-cli is a chat program that prints only this, and llama-completion is the old one.
	cliSpeeds = sample.Pattern(`\[ Prompt: ([\d.,]+) t/s \| Generation: ([\d.,]+) t/s \]`)
	cliBuild  = sample.Pattern(`(?:^| )(?:build|version|build_info) *: (?:(\d+) \((\w+)\)|b(\d+)-(\w+))`)
)

func (l Local) llamaCLI(ctx context.Context, path string, extra []string) (record.Run, error) {
	// These mean to llama-bench what our own flags do, and something else here.
	for i := 0; i+1 < len(extra); i++ {
		counts, _ := ParseCounts(extra[i+1])
		switch flag := extra[i]; {
		case len(counts) == 0:
			continue
		case flag == "-p" || flag == "--n-prompt":
			l.Plan.PromptTokens = counts
		case flag == "-n" || flag == "--n-gen":
			l.Plan.GenTokens = counts[0]
		case flag == "-r" || flag == "--repetitions":
			l.Plan.Repeat = counts[0]
		default:
			continue
		}
		extra, i = slices.Concat(extra[:i], extra[i+2:]), i-1
	}
	if len(l.Plan.PromptTokens) > 1 {
		return record.Run{}, usage("without llama-bench, give one prompt length")
	}
	s, err := l.begin("tool", len(l.Plan.Models), "--prompt-tokens", "--gen-tokens", "--repeat")
	if err != nil {
		return record.Run{}, err
	}
	name, words, gen := filepath.Base(path), newPrompts(engines.GreedySeed), l.Plan.replyCap()
	s.limit("llama_cli", "the figures are from %s's timing lines, in place of llama-bench's: each round loads the model anew, the prompt's length is rough, "+
		"and there is no server, queue or time to first token", name)
	prompt := words.text(words.size(append(l.Plan.PromptTokens, 128)[0]))
	for _, model := range l.Plan.Models {
		if ctx.Err() != nil {
			break
		}
		args := append(commandLine{path, "-m", model, "-p", prompt, "-n", strconv.FormatInt(gen, 10), "--ignore-eos", "-no-cnv", "-st"}, extra...)
		who := record.Subject{ServerID: l.Host + "/" + name, Model: modelName(model)}
		if s.run.Setup(who) != nil {
			who.Model = sample.Scrub(model)
		}
		s.rounds(ctx, record.Setup{Subject: who, Engine: name, Flags: sample.ScrubArgs(extra), Hardware: l.Hardware},
			func(setup *record.Setup) (record.Request, []string, error) {
				r := record.Request{GenTokens: &gen}
				tail, err := runProgram(ctx, args, cmp.Or(l.Plan.Timeout, DefaultTimeout), true, func(line []byte, _ bool) { readCLI(string(line), &r, setup) })
				if err == nil && r.DecodeTokS == nil {
					err = errors.New(name + " printed no timing lines")
				}
				r.Server.DecodeTokS, r.TPOTMs = r.DecodeTokS, summary.Ratio(1000, maybe.Value(r.DecodeTokS))
				if err == nil && setup.Version == nil {
					_, _ = runProgram(ctx, commandLine{path, "--version"}, askTimeout, false, func(line []byte, _ bool) { readCLI(string(line), new(record.Request), setup) })
				}
				return r, tail, err
			})
	}
	return s.finish(ctx)
}

func readCLI(line string, r *record.Request, setup *record.Setup) {
	figure := func(text string) *float64 {
		n, _ := strconv.ParseFloat(strings.ReplaceAll(text, ",", "."), 64) // some builds follow the locale
		return positive(&n)
	}
	if m := cliBuild().FindStringSubmatch(line); m != nil && setup.Version == nil {
		setup.Version = text("b" + m[1] + m[3] + "-" + m[2] + m[4])
	}
	if m := cliSpeeds().FindStringSubmatch(line); m != nil {
		r.PromptTokS, r.DecodeTokS = figure(m[1]), figure(m[2])
	}
	switch m := cliTiming().FindStringSubmatch(line); {
	case m == nil:
	case m[1] == "load":
		r.LoadMs = figure(m[2])
	case m[1] == "eval":
		r.Server.DecodeMs, r.DecodeTokS = figure(m[2]), figure(m[4])
	default:
		r.Server.PromptMs, r.PromptTokS = figure(m[2]), figure(m[4])
		if n, err := strconv.ParseInt(m[3], 10, 32); err == nil {
			r.PromptTokens = &n
		}
	}
}
