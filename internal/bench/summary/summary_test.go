package summary

import (
	"encoding/json"
	"math"
	"testing"

	"llmtop/internal/bench/record"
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
