package report

import (
	"slices"
	"strings"
	"testing"

	"llmtop/internal/bench/compare"
	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/text/format"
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

func TestAWideIntervalIsPrintedAsItsBounds(t *testing.T) {
	for want, interval := range map[string]record.Interval{
		"50.0 ±0.4%":       {Low: 49.8, High: 50.2},
		"50.0 ±10%":        {Low: 45.2, High: 55.3},
		"50.0 (20.0–125)":  {Low: 20, High: 125},
		"50.0 (uncertain)": {Low: 1, High: 2500},
	} {
		if got := withMargin(new(50.0), &interval, format.Number); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	for want, high := range map[string]float64{"500 ms (250–900)": 900, "500 ms (250 ms–1.20 s)": 1200} {
		if got := withMargin(new(500.0), &record.Interval{Low: 250, High: high}, format.Latency); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestNoHeadingMeansOneThingInTheRankingAndAnotherInTheResults(t *testing.T) {
	heads := map[string][]string{}
	for _, s := range ofRun(open(t, samples[2])).sections {
		heads[s.title] = s.table.heads
	}
	shared := slices.DeleteFunc(heads["Ranking"], func(head string) bool { return !slices.Contains(heads["Results"], head) })
	if !slices.Equal(shared, []string{"Subject"}) {
		t.Errorf("both tables have %q", shared)
	}
}

func TestACancelledRunSaysOnceInItsVerdictThatItWasCutShort(t *testing.T) {
	for _, path := range samples {
		run := open(t, path)
		run.Status = record.Cancelled
		for i, setup := range run.Setups {
			run.Setups[i].Verdict = summary.OfCancelled(setup.Verdict)
		}
		got := render(t, run, "text", 400)
		if !strings.Contains(got, "Verdict\n  The sweep was cut short.") || strings.Count(got, "The sweep was cut short.") != 1 || !strings.HasSuffix(Title(run), "cut short") {
			t.Errorf("%s:\n%s", path, got)
		}
	}
}

func TestATitleFromOneRequestSaysSo(t *testing.T) {
	if got := Title(runAt(50, 1)); got != "qwen Q4_K_M on RTX 3090: 49.0 tok/s, from one request" {
		t.Errorf("got %q", got)
	}
}

func TestALossWithinTheNoiseIsNamedWithWhatWouldSettleIt(t *testing.T) {
	var out strings.Builder
	err := Comparison(&out, compare.Runs([]record.Run{runAt(50, 2), runAt(46, 2)}, new(5.0)), "text", 200)
	for _, want := range []string{"unsettled", "a larger --repeat", "but tok/s each -8.0% at 1 user, 128+64 may be one"} {
		if err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("%v: no %q in\n%s", err, want, out.String())
		}
	}
}
