package external

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// benchTest is a line of llama-bench's output.
type benchTest struct {
	Commit  string    `json:"build_commit"`
	Build   int64     `json:"build_number"`
	GPUs    string    `json:"gpu_info"`
	File    string    `json:"model_filename"`
	Type    string    `json:"model_type"`
	Bytes   *int64    `json:"model_size"`
	Prompt  int64     `json:"n_prompt"`
	Gen     int64     `json:"n_gen"`
	Depth   int64     `json:"n_depth"`
	Time    time.Time `json:"test_time"`
	Mean    float64   `json:"avg_ts"`
	Speeds  []float64 `json:"samples_ts"`
	Lengths []float64 `json:"samples_ns"`
	// settings are all its other keys, which differ from build to build.
	settings map[string]json.RawMessage
}

// isSetting reports whether a key of llama-bench's output is neither a result, a size, nor a fact that follows from the model's file.
func isSetting(key string) bool {
	kind, _, _ := strings.Cut(key, "_")
	result := slices.Contains([]string{"avg", "stddev", "samples", "test"}, kind)
	size := slices.Contains([]string{"n_prompt", "n_gen", "n_depth"}, key)
	ofModel := kind == "model" && key != "model_filename"
	return !result && !size && !ofModel
}

func parseBenchTest(line []byte) (t benchTest, ok bool) {
	err := errors.Join(json.Unmarshal(line, &t), json.Unmarshal(line, &t.settings))
	if err != nil || t.Mean <= 0 || t.Prompt+t.Gen <= 0 {
		return t, false
	}
	maps.DeleteFunc(t.settings, func(key string, _ json.RawMessage) bool { return !isSetting(key) })
	if len(t.Speeds) == 0 {
		t.Speeds = []float64{t.Mean}
	}
	return t, true
}

// variant names the settings in which it differs from any other test. Files are told apart by their models' names, where they can be.
func (t benchTest) variant(all []benchTest) string {
	var words []string
	for _, key := range slices.Sorted(maps.Keys(t.settings)) {
		differs := func(o benchTest) bool {
			toldByModel := key == "model_filename" && modelName(o.File) != modelName(t.File)
			return string(o.settings[key]) != string(t.settings[key]) && !toldByModel
		}
		if slices.ContainsFunc(all, differs) {
			words = append(words, key+"="+word(t.settings[key]))
		}
	}
	return text.Scrub(strings.Join(words, " "))
}

// joinTests makes one step of a prompt test and a generation test with the same settings and depth.
// The tests are one round's, and are named for how they differ among all.
func joinTests(tests, all []benchTest, base record.Setup) (setups []record.Setup, steps []record.Step) {
	type group struct {
		record.Subject
		depth int64
	}
	var order []group
	prompts, replies := map[group][]benchTest{}, map[group][]benchTest{}
	for _, t := range tests {
		setup := base
		setup.Model, setup.Variant, setup.ModelBytes = modelName(t.File), t.variant(all), t.Bytes
		setup.Version = bench.Text(fmt.Sprintf("b%d-%s", t.Build, t.Commit))
		_, quant, found := strings.Cut(t.Type, "B ") // as in "llama 8B Q4_K - Medium"
		if found {
			setup.Quant = bench.Text(quant)
		}
		if base.Hardware != nil && t.GPUs != "" {
			setup.Hardware = new(*base.Hardware)
			setup.Hardware.GPUs = strings.Split(text.Clean(t.GPUs), ", ")
		}
		if !slices.ContainsFunc(setups, func(have record.Setup) bool { return have.Subject == setup.Subject }) {
			setups = append(setups, setup)
		}
		g := group{setup.Subject, t.Depth}
		if !slices.Contains(order, g) {
			order = append(order, g)
		}
		switch {
		case t.Gen == 0:
			prompts[g] = append(prompts[g], t)
		case t.Prompt == 0:
			replies[g] = append(replies[g], t)
		default:
			steps = append(steps, mixedStep(g.Subject, t))
		}
	}
	for _, g := range order {
		pick := func(tests []benchTest, i int) benchTest {
			if len(tests) == 0 {
				return benchTest{}
			}
			return tests[min(i, len(tests)-1)]
		}
		for i := range max(len(prompts[g]), len(replies[g])) {
			steps = append(steps, joinedStep(g.Subject, pick(prompts[g], i), pick(replies[g], i)))
		}
	}
	return setups, steps
}

func (t benchTest) sample(i int) (speed, ms *float64) {
	if i < len(t.Speeds) {
		speed = bench.Positive(&t.Speeds[i])
	}
	if i < len(t.Lengths) {
		ms = summary.Ratio(t.Lengths[i], 1e6)
	}
	return speed, ms
}

func depthName(depth int64) string {
	if depth == 0 {
		return ""
	}
	return "depth " + strconv.FormatInt(depth, 10)
}

func joinedStep(who record.Subject, prompt, reply benchTest) record.Step {
	step := record.Step{Subject: who, Name: depthName(max(prompt.Depth, reply.Depth)), Concurrency: 1, PromptTokens: &prompt.Prompt, GenTokens: reply.Gen}
	for i := range max(len(prompt.Speeds), len(reply.Speeds)) {
		r := record.Request{Started: cmp.Or(prompt.Time, reply.Time), PromptTokens: &prompt.Prompt, GenTokens: &reply.Gen}
		r.PromptTokS, r.Server.PromptMs = prompt.sample(i)
		r.DecodeTokS, r.Server.DecodeMs = reply.sample(i)
		r.Server.DecodeTokS, r.TPOTMs = r.DecodeTokS, summary.Ratio(1000, maybe.Value(r.DecodeTokS))
		step.Requests = append(step.Requests, r)
	}
	step.Summary = summary.Of(step)
	// Its samples are rounded to six digits, and its means are not.
	step.Summary.PromptTokS.Mean, step.Summary.DecodeTokS.Mean = bench.Positive(&prompt.Mean), bench.Positive(&reply.Mean)
	return step
}

// mixedStep is a -pg test, whose one speed is neither the prompt's nor the reply's.
func mixedStep(who record.Subject, t benchTest) record.Step {
	step := record.Step{Subject: who, Name: strings.TrimSpace("pg " + depthName(t.Depth)), Concurrency: 1, PromptTokens: &t.Prompt, GenTokens: t.Gen}
	for i := range t.Speeds {
		_, ms := t.sample(i)
		step.Requests = append(step.Requests, record.Request{Started: t.Time, PromptTokens: &t.Prompt, GenTokens: &t.Gen, TotalMs: ms})
	}
	step.Summary = summary.Of(step)
	message := fmt.Sprintf("llama-bench gives %.2f tok/s over the prompt and the reply together", t.Mean)
	step.Notes = append(step.Notes, sample.Note{Code: record.NoteMixedSpeed, Message: message})
	return step
}
