package summary

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"llmtop/internal/bench/record"
	"llmtop/internal/sample"
)

func TestPercentilesAreByNearestRank(t *testing.T) {
	for _, c := range []struct {
		values []float64
		want   string
	}{
		{nil, `{"mean":null,"p50":null,"p90":null,"p99":null}`},
		{[]float64{7}, `{"mean":7,"p50":7,"p90":7,"p99":7}`},
		{[]float64{50, 15, 40, 20, 35}, `{"mean":32,"p50":35,"p90":50,"p99":50}`},
		{[]float64{10, 9, 8, 7, 6, 5, 4, 3, 2, 1}, `{"mean":5.5,"p50":5,"p90":9,"p99":10}`},
	} {
		if got, _ := json.Marshal(Stats(c.values)); string(got) != c.want {
			t.Errorf("%v: got %s, want %s", c.values, got, c.want)
		}
	}
}

func TestFailedRequestsStayOutOfTheFigures(t *testing.T) {
	s := Of(record.Step{
		WallMs: new(4000.0),
		Requests: []record.Request{
			{GenTokens: new(int64(100)), DecodeTokS: new(30.0), Finish: new("length")},
			{GenTokens: new(int64(60)), DecodeTokS: new(50.0), Finish: new("stop")},
			{GenTokens: new(int64(9)), DecodeTokS: new(1.0), Error: new("HTTP 500")},
		},
		Series: []record.Point{{MemoryBytes: new(int64(9)), CeilingTokS: new(80.0)}, {MemoryBytes: new(int64(5))}},
	})
	if s.Requests != 3 || s.Failed != 1 || s.Cut != 1 || s.Stopped != 1 || *s.ThroughputTokS != 40 || *s.DecodeTokS.Mean != 40 ||
		*s.PeakMemoryBytes != 9 || *s.CeilingUsed != 0.5 || s.PromptTokens != nil || s.PeakGPUMemoryBytes != nil {
		got, _ := json.Marshal(s)
		t.Errorf("got %s", got)
	}
}

func TestRatioIsNeverInfinite(t *testing.T) {
	for _, c := range [][2]float64{{1, 0}, {0, 0}, {0, 1}, {1, -1}, {math.NaN(), 1}, {1e300, 1e-300}} {
		if got := Ratio(c[0], c[1]); got != nil {
			t.Errorf("%v ÷ %v = %v, want unknown", c[0], c[1], *got)
		}
	}
}

func step(model string, users, prompt int64, stream, throughput float64) record.Step {
	return record.Step{
		Subject: record.Subject{ServerID: "a", Model: model}, Concurrency: users, PromptTokens: &prompt, WallMs: new(1.0),
		Summary: record.Summary{
			Requests: 1, PromptTokens: &prompt, GenTokens: new(int64(100)), ThroughputTokS: &throughput,
			DecodeTokS: record.Stats{Mean: &stream, P50: &stream},
		},
	}
}

func TestVerdictSaysWhereUsersStopHelping(t *testing.T) {
	steps := []record.Step{step("m", 1, 128, 36.21, 35), step("m", 2, 128, 34, 66), step("m", 4, 128, 30, 115), step("m", 8, 128, 30, 118)}
	for i := range steps {
		steps[i].Summary.Requests = 3 * steps[i].Concurrency
	}
	const one = "One user gets 36.2 tok/s once a reply has begun. With prompt time included that is 35.0 tok/s in all. "
	for n, want := range map[int]string{
		1: "One user gets 36.2 tok/s.",
		3: one + "Peak throughput, counted that way, is 115 tok/s, with 4 users, the most tried: more may still help.",
		4: one + "Peak throughput, counted that way, is 118 tok/s, with 8 users. Past 4 users, throughput gains under 10%.",
	} {
		if got := Scaling(steps[:n], nil).Message; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := Scaling(steps[:3], new(int64(2))).Message; !strings.HasSuffix(got, "Past 2 users the slots are full, and more only wait, so that gain is noise, or a queue that fills the gaps between requests.") {
		t.Errorf("with 2 slots: %q", got)
	}
	if got := Scaling(steps[:3], new(int64(4))).Message; !strings.HasSuffix(got, "Past 4 users the slots are full, and more only wait.") {
		t.Errorf("with as many users as slots: %q", got)
	}
	if got := Scaling([]record.Step{{}}, nil); got != nil {
		t.Errorf("a verdict with no figures: %v", got)
	}
}

func TestAVerdictFromOneRequestSaysSo(t *testing.T) {
	alone, repeated, pair := step("m", 1, 128, 36, 35), step("m", 1, 128, 36, 35), step("m", 2, 128, 34, 66)
	repeated.Summary.Requests, pair.Summary.Requests = 3, 2
	for want, verdict := range map[string]*sample.Note{
		"One user gets 36.0 tok/s. This rests on one request, and may be far off: --repeat 3 would show how far.": Scaling([]record.Step{alone}, nil),
		"This rests partly on one request a user,":                                                                Scaling([]record.Step{repeated, pair}, nil),
		"This rests on one request a step,":                                                                       Depth([]record.Step{alone, step("m", 1, 4096, 20, 9)}),
	} {
		if !strings.Contains(verdict.Message, want) {
			t.Errorf("no %q in %q", want, verdict.Message)
		}
	}
}

func TestModelsAreScoredWithinTheirServer(t *testing.T) {
	var run record.Run
	add := func(server, model string, speed, wait float64) {
		who := record.Subject{ServerID: server, Model: model}
		run.Setups = append(run.Setups, record.Setup{Subject: who})
		run.Steps = append(run.Steps,
			record.Step{Subject: who, Name: Cold, Requests: []record.Request{{DecodeTokS: new(1.0), TTFTMs: new(9e3), LoadMs: new(8e3)}}},
			record.Step{Subject: who, Requests: []record.Request{{DecodeTokS: &speed, TTFTMs: &wait}}})
	}
	add("a", "prompt", 50, 100)
	add("a", "fast", 100, 200)
	add("b", "alone", 5, 900)
	var got []byte
	for _, r := range RankModels(run) {
		got = fmt.Appendf(got, "%d %s %.0f %.0f; ", *r.Rank, r.Model, *r.Score, *r.LoadMs)
	}
	if want := "1 fast 85 8000; 2 prompt 65 8000; 1 alone 100 8000; "; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBaselineIsTheBestComparableStep(t *testing.T) {
	setups := []record.Setup{{Subject: record.Subject{ServerID: "a", Model: "m"}, Slots: new(int64(2))}}
	failing, bursty := step("m", 2, 128, 60, 1), step("m", 1, 128, 90, 1)
	failing.Summary.Requests, failing.Summary.Failed, bursty.Notes = 2, 1, []sample.Note{{Code: record.NoteBursts}}
	var got []byte
	var runs []Speeds
	for _, run := range []record.Run{
		{ID: "flattered", Setups: setups, Steps: []record.Step{failing, bursty}},
		{ID: "old", Setups: setups, Steps: []record.Step{step("m", 1, 128, 40, 1), step("m", 2, 128, 30, 1), step("m", 4, 128, 30, 1)}},
		{ID: "new", Setups: setups, Steps: []record.Step{step("m", 1, 150, 45, 1), step("m", 2, 128, 20, 1), step("m", 1, 4000, 9, 1), step("x", 1, 128, 99, 1)}},
	} {
		runs = append(runs, SpeedsOf(run))
	}
	for _, p := range Baseline(runs, setups[0].Subject).Points {
		got = fmt.Appendf(got, "%s %d×%d %.0f; ", p.Run, p.Concurrency, p.Depth, p.StreamTokS)
	}
	if want := "new 1×200 45; old 2×178 30; new 1×4050 9; "; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
