// Package bench plans a sweep, runs it, and keeps one record of each request.
//
// Run goes through servers, a server through its subjects (one for each model), and a subject
// through the steps of a preset (preset_*.go). All of them write to one Recorder, which also
// runs the rounds of a flag sweep. Package external starts programs in place of using a running server.
package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"llmtop/internal/bench/summary"
)

// The limits of a plan.
const (
	MaxConcurrency = 1024
	MaxTokens      = 1 << 20
	MaxRepeat      = 1000
	MaxSteps       = 256
	MaxRequests    = 100_000
)

// DefaultTimeout outlasts a cold load or a long prompt on slow hardware.
const DefaultTimeout = 5 * time.Minute

// Plan is what to measure. What is left zero takes the preset's default.
type Plan struct {
	// Preset defaults to "load" if any of Load is given, to "grid" if a size is, and else to "quick".
	Preset string `json:"preset,omitempty"`
	// Servers are the ids of the servers to sweep, as in snapshots.
	Servers      []string `json:"servers,omitempty"`
	Models       []string `json:"models,omitempty"`
	Concurrency  []int64  `json:"concurrency,omitempty"`
	PromptTokens []int64  `json:"prompt_tokens,omitempty"`
	GenTokens    int64    `json:"gen_tokens,omitempty"`
	Repeat       int64    `json:"repeat,omitempty"`
	// Turns is the length of a conversation of the agent preset.
	Turns int64 `json:"turns,omitempty"`
	// Rounds is how often each setting is measured. Without it, a flag sweep repeats within its Budget.
	Rounds int64         `json:"rounds,omitempty"`
	Budget time.Duration `json:"budget,omitempty"`
	// Timeout is how long a request may go without a token.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Context is the length to load a model with, where the server lets it be set.
	Context int64 `json:"context,omitempty"`
	// Exclusive lets steps fill a KV pool that slots may share.
	Exclusive bool              `json:"exclusive,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Contexts are values of Context to try in turn, and rank.
	Contexts []int64 `json:"contexts,omitempty"`
	Load     Load    `json:"load,omitzero"`
	// SLO is a list such as "ttft_p90=2s,decode_p50=20".
	SLO string `json:"slo,omitempty"`
}

// preset is one way to measure a model.
type preset struct {
	name string
	// takes lists which of the sizing flags mean something to it.
	takes []string
	// cold presets start each model from nothing, and default to all of a server's.
	cold bool
	run  func(context.Context, *subject) error
}

const modelsPreset = "models"

func presets() []preset {
	return []preset{
		{name: "quick", run: quick},
		{name: "depth", takes: []string{"--gen-tokens", "--repeat"}, run: depth},
		{name: modelsPreset, takes: []string{"--gen-tokens", "--repeat"}, cold: true, run: compareModels},
		{name: "grid", takes: []string{"--concurrency", "--prompt-tokens", "--gen-tokens", "--repeat"}, run: grid},
		{name: "load", takes: loadFlags, run: load},
		{name: "agent", takes: agentFlags, run: agent},
	}
}

// PresetNames lists the presets, the default first.
func PresetNames() []string {
	var names []string
	for _, p := range presets() {
		names = append(names, p.name)
	}
	return names
}

// UsageError is a plan that cannot be run as it is written.
type UsageError struct{ Reason string }

func (e *UsageError) Error() string { return e.Reason }

// Usage makes a UsageError.
func Usage(format string, args ...any) error { return &UsageError{fmt.Sprintf(format, args...)} }

// size is one of the flags that shape a step.
type size struct {
	flag   string
	values []int64
	most   int64
}

func (p Plan) sizes() []size {
	given := func(n int64) []int64 { return slices.DeleteFunc([]int64{n}, func(n int64) bool { return n == 0 }) }
	return slices.DeleteFunc([]size{
		{"--concurrency", p.Concurrency, MaxConcurrency},
		{"--prompt-tokens", p.PromptTokens, MaxTokens},
		{"--gen-tokens", given(p.GenTokens), MaxTokens},
		{"--repeat", given(p.Repeat), MaxRepeat},
		{"--turns", given(p.Turns), MaxTurns},
	}, func(s size) bool { return len(s.values) == 0 })
}

func (p Plan) preset() (preset, error) {
	name := cmp.Or(p.Preset, "quick")
	if p.Preset == "" && len(p.sizes()) > 0 {
		name = "grid"
	}
	if p.Preset == "" && p.Turns != 0 {
		name = "agent"
	}
	if p.Preset == "" && p.Load != (Load{}) {
		name = "load"
	}
	all := presets()
	i := slices.IndexFunc(all, func(have preset) bool { return have.name == name })
	if i >= 0 {
		return all[i], nil
	}
	return preset{}, Usage("there is no preset %q: choose from %s", name, strings.Join(PresetNames(), ", "))
}

// PresetName names the preset that a valid plan runs.
func (p Plan) PresetName() string {
	chosen, _ := p.preset()
	return chosen.name
}

func (p Plan) cold() bool {
	chosen, _ := p.preset()
	return chosen.cold
}

// Patience is the plan's Timeout, or the default.
func (p Plan) Patience() time.Duration { return cmp.Or(p.Timeout, DefaultTimeout) }

// SizeFlags lists the sizing flags that the plan was given.
func (p Plan) SizeFlags() []string {
	var flags []string
	for _, s := range p.sizes() {
		flags = append(flags, s.flag)
	}
	return flags
}

// Validate refuses a plan that makes no sense or is past the limits, with a *UsageError.
func (p Plan) Validate() error {
	chosen, err := p.preset()
	if err != nil {
		return err
	}
	if err := p.validateLoad(chosen.name); err != nil {
		return err
	}
	for _, s := range p.sizes() {
		if !slices.Contains(chosen.takes, s.flag) {
			return Usage("the %s preset sets %s itself: leave the flag out, or leave out the preset to run a grid", chosen.name, s.flag)
		}
		for _, n := range s.values {
			if n < 1 || n > s.most {
				return Usage("%s %d is out of range: the limit is 1 to %d", s.flag, n, s.most)
			}
		}
	}
	switch {
	case p.Timeout < 0:
		return Usage("--timeout must be above zero")
	case p.Rounds < 0 || p.Rounds > summary.MaxRounds:
		return Usage("--rounds %d is out of range: the limit is 1 to %d", p.Rounds, summary.MaxRounds)
	case p.Budget < 0 || p.Budget > MaxDuration:
		return Usage("--budget %s is out of range: the limit is 24h", p.Budget)
	case p.Rounds > 0 && p.Budget > 0:
		return Usage("give --rounds or --budget, not both: a budget decides the number of rounds")
	case p.Context < 0 || slices.Max(append([]int64{p.Context}, p.Contexts...)) > MaxTokens:
		return Usage("the context is out of range: the limit is 1 to %d", MaxTokens)
	case slices.Contains(p.Models, ""):
		return Usage("--model needs a name")
	case chosen.name == "grid":
		return p.validateGrid()
	case chosen.name == "agent":
		return p.validateAgent()
	}
	return nil
}

// PresetFlags lists the sizing flags that mean something to a preset.
func PresetFlags(name string) []string {
	chosen, _ := Plan{Preset: name}.preset()
	return chosen.takes
}
