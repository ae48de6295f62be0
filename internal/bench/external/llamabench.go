package external

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// maxBenchTests is the most results that are kept of one round.
const maxBenchTests = 4 * bench.MaxSteps

// notSettings are llama-bench's flags whose lists are sizes, or one value with commas.
var notSettings = []string{"-p", "--n-prompt", "-n", "--n-gen", "-d", "--n-depth", "-pg", "-rpc", "--rpc"}

// benchRun is llama-bench being run on the plan's models, once a round.
type benchRun struct {
	plan  bench.Plan
	out   *bench.Recorder
	tool  tool
	flags commandLine
	// base is what all set-ups share.
	base record.Setup
	// tests are the results of the round under way, and first those of the first.
	tests, first []benchTest
	// setups and steps are those of the rounds that have ended.
	setups []record.Setup
	steps  []record.Step
}

func (l Local) llamaBench(ctx context.Context, t tool, extra []string) (record.Run, error) {
	out, err := l.begin("tool", "--prompt-tokens", "--gen-tokens", "--repeat")
	if err != nil {
		return record.Run{}, err
	}
	out.Limit(record.NoteLlamaBench, "llama-bench times the model alone, with no tokenizer, sampling, server or queue. "+
		"Its prompt and generation tests are run apart, so generation does not follow the prompt, and there is no time to first token")
	flags := slices.Concat(sizeFlags(l.Plan), extra)
	b := &benchRun{plan: l.Plan, out: out, tool: t, flags: flags, base: record.Setup{
		Subject: record.Subject{ServerID: sample.ServerID{Host: l.Host, Key: t.name()}.String()}, Engine: t.name(), Flags: text.ScrubArgs(flags), Hardware: l.Hardware,
	}}
	varied := !slices.Equal(flags, backwards(flags))
	out.Progress.Subjects(len(l.Plan.Models))
	var failures []benchFailure
	out.Repeat(ctx, 1, varied, func(round int) { failures = append(failures, b.round(ctx, round, failures)...) })
	for _, f := range failures {
		setup := b.base
		setup.Model = modelName(f.model)
		out.Setup(setup).LogTail = f.tail
		out.Fail(setup.Subject, f.err)
	}
	return out.Finish(ctx)
}

func sizeFlags(plan bench.Plan) commandLine {
	var flags commandLine
	add := func(flag string, values ...int64) {
		var words []string
		for _, n := range values {
			if n > 0 {
				words = append(words, strconv.FormatInt(n, 10))
			}
		}
		if len(words) > 0 {
			flags = append(flags, flag, strings.Join(words, ","))
		}
	}
	add("-p", plan.PromptTokens...)
	add("-n", plan.GenTokens)
	add("-r", plan.Repeat)
	return flags
}

// backwards reverses each list of settings, which makes llama-bench run them in the opposite order.
func backwards(flags commandLine) commandLine {
	flags = slices.Clone(flags)
	for i := 1; i < len(flags); i++ {
		if !slices.Contains(notSettings, flags[i-1]) {
			values := strings.Split(flags[i], ",")
			slices.Reverse(values)
			flags[i] = strings.Join(values, ",")
		}
	}
	return flags
}

// benchFailure is a model on which llama-bench did not end well.
type benchFailure struct {
	model string
	err   error
	tail  []string
}

// round runs llama-bench on each model that has not failed before.
func (b *benchRun) round(ctx context.Context, round int, earlier []benchFailure) (failures []benchFailure) {
	flags := b.flags
	if round%2 == 0 {
		flags = backwards(flags)
	}
	b.tests = nil
	meter := bench.StartLoadMeter()
	for _, model := range b.plan.Models {
		failedBefore := slices.ContainsFunc(earlier, func(f benchFailure) bool { return f.model == model })
		if ctx.Err() != nil || failedBefore {
			continue
		}
		tail, err := b.measure(ctx, model, flags, round)
		if err != nil && ctx.Err() == nil {
			failures = append(failures, benchFailure{model, err, tail})
		}
		b.out.Progress.NextSubject()
	}
	b.setups, b.steps = b.results(round, loadSince(meter))
	b.out.Replace(slices.Clone(b.setups), slices.Clone(b.steps))
	return failures
}

func (b *benchRun) measure(ctx context.Context, model string, flags commandLine, round int) (tail []string, err error) {
	b.out.Progress.Say(modelName(model) + ": " + b.tool.name())
	before := len(b.tests)
	// With --progress, a slow test is not taken for one that hangs.
	args := slices.Concat(b.tool.args, commandLine{"-m", model}, flags, commandLine{"-o", "jsonl", "--progress"})
	tail, err = runProgram(ctx, args, b.plan.Patience(), true, func(line []byte, stdout bool) {
		var at, of int
		scanned, _ := fmt.Sscanf(string(line), "llama-bench: benchmark %d/%d", &at, &of)
		if scanned == 2 {
			b.out.Progress.Step(at-1, of)
		}
		test, ok := parseBenchTest(line)
		if ok && stdout {
			b.add(test, round)
		}
	})
	if err == nil && len(b.tests) == before {
		err = errors.New("llama-bench printed no result")
	}
	return tail, err
}

// add saves a result as soon as it is printed.
func (b *benchRun) add(test benchTest, round int) {
	if len(b.tests) == maxBenchTests {
		b.out.Limit(record.NoteEndedEarly, "only llama-bench's first %d results are kept, the limit", maxBenchTests)
		return
	}
	b.tests = append(b.tests, test)
	if round == 1 {
		b.first = b.tests
		// A later round joins the run when it ends: half a step would be taken for another load.
		b.out.Replace(b.results(round, nil))
	}
	b.out.Progress.Say(fmt.Sprintf("%s: %d + %d tokens at %.1f tok/s", modelName(test.File), test.Prompt, test.Gen, test.Mean))
}

// results joins this round's tests to the rounds before.
func (b *benchRun) results(round int, load []record.Point) ([]record.Setup, []record.Step) {
	if round > 1 && len(b.tests) != len(b.first) {
		return b.setups, b.steps
	}
	setups, fresh := joinTests(b.tests, b.first, b.base)
	if round > 1 {
		setups = b.setups
	}
	steps := slices.Clone(b.steps)
	for _, step := range fresh {
		step.Series = load
		if len(load) > 0 {
			step.Summary.CPUPercent, step.Summary.OtherCPUPercent = load[0].CPUPercent, load[0].OtherCPUPercent
		}
		steps = summary.Merge(steps, step, round)
	}
	return setups, steps
}
