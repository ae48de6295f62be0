// Package sweeps tests `llmtop bench` and `llmtop runs` on real servers.
package sweeps

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"llmtop/internal/bench/record"
	"llmtop/internal/sample"
	"llmtop/test/lab"
)

func parse(t *testing.T, result lab.Result, code int) record.Run {
	t.Helper()
	var run record.Run
	if err := json.Unmarshal([]byte(result.Stdout), &run); err != nil || result.Code != code {
		t.Fatalf("exit %d, want %d; %v\n%s\n%s", result.Code, code, err, result.Stderr, result.Stdout)
	}
	return run
}

func arguments(url, flags string) []string {
	return append([]string{"bench", "--json", url}, strings.Fields(flags)...)
}

// bench runs a sweep that has to succeed.
func bench(t *testing.T, u *lab.User, url, flags string) record.Run {
	t.Helper()
	return parse(t, u.Run(t, arguments(url, flags)...), 0)
}

func saved(t *testing.T, u *lab.User) []record.Run {
	t.Helper()
	var runs []record.Run
	lab.Check(t, json.Unmarshal([]byte(u.Run(t, "runs", "--json").Stdout), &runs))
	return runs
}

func noted(notes []sample.Note, code string) bool {
	return slices.ContainsFunc(notes, func(n sample.Note) bool { return n.Code == code })
}

func show(v any) string {
	data, _ := json.Marshal(v)
	return string(data)
}

// checkTrust holds a step of repeats to the server's own account of it.
func checkTrust(t *testing.T, step record.Step) {
	t.Helper()
	var errs []float64
	for _, r := range step.Requests {
		errs = append(errs, *r.DecodeTokS / *r.Server.DecodeTokS)
		if !lab.Within(*r.PromptTokens, *step.PromptTokens, 0.02) || r.CachedTokens != nil && *r.CachedTokens > 0 {
			t.Errorf("a prompt of %d tokens gave %s", *step.PromptTokens, show(r))
		}
	}
	// A wrong formula is off in every reply. A busy machine holds some up, in time that Ollama 0.24 leaves out of its own.
	if !slices.ContainsFunc(errs, func(share float64) bool { return lab.Within(share, 1, 0.03) }) {
		t.Errorf("generation speeds, as a share of the server's own: %v", errs)
	}
	// A cached prompt would be tens of times as fast.
	speeds := step.Summary.PromptTokS
	if *speeds.P50 > 4**step.Requests[0].PromptTokS {
		t.Errorf("prompt speed rose on repeats: %s", show(step.Requests))
	}
	t.Logf("generation ÷ the server's own %.3f; prompt speed, median ÷ first %.2f", errs, *speeds.P50 / *step.Requests[0].PromptTokS)
	if noted(step.Notes, "other_traffic") || step.Summary.PeakMemoryBytes == nil {
		t.Errorf("alone on this machine: notes %s, summary %s", show(step.Notes), show(step.Summary))
	}
}

// medium is slow enough that the clocks' grain does not show.
var medium = lab.Model{Width: 512, Layers: 6}

const trustFlags = "--prompt-tokens 256 --gen-tokens 128 --repeat 3"
