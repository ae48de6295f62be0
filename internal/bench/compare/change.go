package compare

import (
	"math"
	"slices"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/sample"
)

// The figures that are compared, by their names in a step's summary.
const (
	Decode     = "decode_tok_s"
	Throughput = "throughput_tok_s"
	Prompt     = "prompt_tok_s"
	TTFT       = "ttft_ms"
)

// Change is how one figure's mean moved.
type Change struct {
	Figure string  `json:"figure"`
	Before float64 `json:"before"`
	// After is nil where no request succeeded, which is a loss of 100%.
	After   *float64 `json:"after"`
	Percent float64  `json:"change_percent"`
	// NoisePercent is how far the two means could be apart by chance. It and
	// ExceedsNoise are nil unless each side has two requests.
	NoisePercent *float64 `json:"noise_percent"`
	ExceedsNoise *bool    `json:"exceeds_noise"`
	Worse        bool     `json:"worse"`
	Regression   bool     `json:"regression"`
}

var figures = []struct {
	name string
	mean func(record.Summary) *float64
	// each gives the values whose spread is the figure's. Throughput is one
	// number a step, and varies as the requests' times do.
	each func(record.Request) *float64
}{
	{Decode, func(s record.Summary) *float64 { return s.DecodeTokS.Mean }, func(r record.Request) *float64 { return r.DecodeTokS }},
	{Throughput, func(s record.Summary) *float64 { return s.ThroughputTokS }, func(r record.Request) *float64 { return r.TotalMs }},
	{Prompt, func(s record.Summary) *float64 { return s.PromptTokS.Mean }, func(r record.Request) *float64 { return r.PromptTokS }},
	{TTFT, func(s record.Summary) *float64 { return s.TTFTMs.Mean }, func(r record.Request) *float64 { return r.TTFTMs }},
}

func pair(old, fresh record.Step, maxDrop *float64) Pair {
	p := Pair{
		Load: LoadOf(fresh), Baseline: LoadOf(old), SameSize: sameSize(old, fresh), FailedBefore: old.Summary.Failed, FailedAfter: fresh.Summary.Failed,
		Disturbed: slices.ContainsFunc(slices.Concat(old.Notes, fresh.Notes), func(n sample.Note) bool { return n.Code == "other_traffic" }),
	}
	lost := fresh.Summary.Failed == fresh.Summary.Requests
	for _, figure := range figures {
		before, after := figure.mean(old.Summary), figure.mean(fresh.Summary)
		if before == nil || *before <= 0 || after == nil && (!lost || figure.name != Decode) {
			continue
		}
		c := Change{Figure: figure.name, Before: *before, After: after, Percent: -100}
		if after != nil {
			// Rounded, so that 100 to 95 is a loss of 5% and no more.
			c.Percent = math.Round((*after / *before - 1)*1e8) / 1e6
			values := func(s record.Step) []float64 { return summary.Values(summary.Succeeded(s.Requests), figure.each) }
			if c.NoisePercent = noise(values(old), values(fresh), *after / *before); c.NoisePercent != nil {
				c.ExceedsNoise = new(math.Abs(c.Percent) > *c.NoisePercent)
			}
		}
		if math.IsInf(c.Percent, 0) {
			continue
		}
		c.Worse = c.Percent != 0 && (c.Percent > 0) == (figure.name == TTFT)
		c.Regression = maxDrop != nil && p.SameSize && -c.Percent > *maxDrop && gates(c, fresh)
		p.Changes = append(p.Changes, c)
	}
	return p
}

// gates reports whether a loss in this figure can fail a run.
func gates(c Change, step record.Step) bool {
	switch c.Figure {
	case Throughput:
		// At a set rate it follows the arrivals, and from cold the disk.
		return step.Rate == 0 && step.Name != summary.Cold
	case Prompt:
		// A short prompt is over in milliseconds, and its speed scatters widely.
		return c.ExceedsNoise != nil && *c.ExceedsNoise
	}
	return c.Figure == Decode
}

// noise is half of Welch's 95% interval for the difference of two means, as a
// percentage of the first. The second is ratio times the first.
func noise(a, b []float64, ratio float64) *float64 {
	if len(a) < 2 || len(b) < 2 {
		return nil
	}
	va, vb := relativeVariance(a), relativeVariance(b)*ratio*ratio
	if va+vb == 0 {
		return new(0.0)
	}
	freedom := (va + vb) * (va + vb) / (va*va/float64(len(a)-1) + vb*vb/float64(len(b)-1))
	return summary.Ratio(100*studentT(freedom)*math.Sqrt(va+vb), 1)
}

// relativeVariance is the variance of the values' mean, over that mean squared.
func relativeVariance(values []float64) float64 {
	mean, n := *summary.Stats(values).Mean, float64(len(values))
	var squares float64
	for _, v := range values {
		squares += (v/mean - 1) * (v/mean - 1)
	}
	if squares < 1e-24 { // what rounding leaves of equal values
		return 0
	}
	return squares / (n - 1) / n
}

// studentT is the two-sided 95% point, for the whole degrees of freedom below.
func studentT(freedom float64) float64 {
	table := []float64{12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228}
	if freedom += 1e-9; freedom < float64(len(table)+1) {
		return table[max(1, int(freedom))-1]
	}
	return 1.96 + 2.37/freedom + 2.82/(freedom*freedom) // the first terms of the Cornish-Fisher series
}
