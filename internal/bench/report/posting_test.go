package report

import (
	"strings"
	"testing"

	"llmtop/internal/bench/compare"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
)

// runAt has one step of so many requests, which are in turn 2% under and over a speed.
func runAt(speed float64, requests int) record.Run {
	who := record.Subject{ServerID: "box/8080", Model: "qwen"}
	step := record.Step{Subject: who, Concurrency: 1, PromptTokens: new(int64(128)), GenTokens: 64}
	for i := range requests {
		own := speed * (0.98 + 0.04*float64(i%2))
		step.Requests = append(step.Requests, record.Request{DecodeTokS: &own, TTFTMs: new(100.0)})
	}
	step.Summary = summary.Of(step)
	setup := record.Setup{Subject: who, Engine: "e", Quant: new("Q4_K_M"), Hardware: &record.Hardware{Cores: 8, GPUs: []string{"RTX 3090"}}}
	return record.Run{ID: "r", Status: record.Done, Setups: []record.Setup{setup}, Steps: []record.Step{step}}
}

func TestAPageOpensWithModelHardwareResultAndSetUp(t *testing.T) {
	top, _, _ := strings.Cut(render(t, runAt(50, 4), "html", 0), "</header>")
	for _, want := range []string{"<h1>qwen Q4_K_M on RTX 3090: 50.0 tok/s</h1>", "<dt>engine</dt><dd>e</dd>"} {
		if !strings.Contains(top, want) {
			t.Errorf("no %q in\n%s", want, top)
		}
	}
}

func TestAHighPercentileIsPrintedOnlyOfEnoughRequests(t *testing.T) {
	for requests, want := range map[int][2]bool{3: {false, false}, 10: {true, false}, 100: {true, true}} {
		run := runAt(50, requests)
		page := render(t, run, "markdown", 0)
		got := [2]bool{strings.Contains(page, "p90"), strings.Contains(page, "p99")}
		if got != want || run.Steps[0].Summary.DecodeTokS.P99 == nil {
			t.Errorf("of %d requests, p90 and p99 are printed: %v", requests, got)
		}
	}
}

func TestEachComparedRunHasItsColourAndErrorBar(t *testing.T) {
	var page strings.Builder
	err := Comparison(&page, compare.Runs([]record.Run{runAt(50, 4), runAt(40, 4), runAt(45, 4)}, new(5.0)), "html", 0)
	if err != nil {
		t.Fatal(err)
	}
	firstPlot, _, _ := strings.Cut(page.String(), "</figure>")
	for mark, want := range map[string]int{`<rect class="s0"`: 1, `<rect class="s1"`: 1, `<rect class="s2"`: 1, `<path class="error`: 3} {
		if got := strings.Count(firstPlot, mark); got != want {
			t.Errorf("%d of %s, want %d", got, mark, want)
		}
	}
}

// The samples were saved before runs had rounds, intervals or a winner.
func TestAnOlderRunComparesAndNamesNoWinner(t *testing.T) {
	for _, path := range samples {
		run := open(t, path)
		c := compare.Runs([]record.Run{run, run}, new(5.0))
		if c.Regressions != 0 || !c.Runs[0].Comparable() || len(c.Runs[0].Missing) != 0 {
			t.Errorf("%s against itself: %+v", path, c)
		}
	}
	flagSweep := render(t, open(t, samples[2]), "text", 200)
	if !strings.Contains(flagSweep, "One launch of a setting cannot show") {
		t.Errorf("got\n%s", flagSweep)
	}
}
