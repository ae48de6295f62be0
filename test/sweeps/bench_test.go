// Package sweeps tests `llmtop bench` and `llmtop runs` on real servers.
package sweeps

import (
	"slices"
	"strings"
	"testing"

	"llmtop/internal/bench/record"
	"llmtop/internal/sample"
	"llmtop/test/lab"
)

// arguments has a short interval, as a sweep waits for a few of the monitor's rounds.
func arguments(url, flags string) []string {
	return append([]string{"bench", "--json", "--interval", "250ms", url}, strings.Fields(flags)...)
}

// bench runs a sweep that has to succeed.
func bench(t testing.TB, u *lab.User, url, flags string) record.Run {
	t.Helper()
	return lab.Decode[record.Run](t, u.Run(t, arguments(url, flags)...), 0)
}

func saved(t *testing.T, u *lab.User) []record.Run {
	t.Helper()
	return lab.Decode[[]record.Run](t, u.Run(t, "runs", "--json"), 0)
}

func noted(notes []sample.Note, code string) bool {
	return slices.ContainsFunc(notes, func(n sample.Note) bool { return string(n.Code) == code })
}

// checkTrust holds a step of repeats to the server's own account of it.
// How close their speeds are depends on the machine's load, and is left to BenchmarkSweepSpeed.
func checkTrust(t *testing.T, step record.Step) {
	t.Helper()
	for _, r := range step.Requests {
		// The server's work lies within the client's time under any load.
		const rounding = 0.99
		serverMs := *r.Server.PromptMs + *r.Server.DecodeMs
		if *r.TotalMs < rounding*serverMs {
			t.Errorf("the times do not fit together: %s", lab.JSON(r))
		}
		// Every prompt begins with the same start token.
		if !lab.Within(*r.PromptTokens, *step.PromptTokens, 0.02) || r.CachedTokens != nil && *r.CachedTokens > 1 {
			t.Errorf("a prompt of %d tokens gave %s", *step.PromptTokens, lab.JSON(r))
		}
	}
	// Where a server does not count cached tokens, a cached prompt shows by taking one step's time, and not many.
	cached := func(r record.Request) bool { return r.CachedTokens == nil && *r.Server.PromptMs < 2**r.TPOTMs }
	if !slices.ContainsFunc(step.Requests[1:], func(r record.Request) bool { return !cached(r) }) {
		t.Errorf("the repeats took their prompts from the cache: %s", lab.JSON(step.Requests))
	}
	if noted(step.Notes, "other_traffic") || step.Summary.PeakMemoryBytes == nil {
		t.Errorf("alone on this machine: notes %s, summary %s", lab.JSON(step.Notes), lab.JSON(step.Summary))
	}
}

// medium is slow enough that the clocks' grain does not show.
var medium = lab.Model{Width: 512, Layers: 6}

const trustFlags = "--prompt-tokens 128 --gen-tokens 64 --repeat 3"
