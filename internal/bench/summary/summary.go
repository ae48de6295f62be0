// Package summary derives figures, verdicts and rankings from a run's records.
package summary

import (
	"math"
	"slices"

	"llmtop/internal/bench/record"
)

// Of summarises a step's requests and series, with an interval for each figure.
func Of(step record.Step) record.Summary {
	return WithIntervals(figuresOf(step), step)
}

// figuresOf is Of, less the intervals.
func figuresOf(step record.Step) record.Summary {
	good := Succeeded(step.Requests)
	s := record.Summary{
		Requests:     int64(len(step.Requests)),
		Failed:       int64(len(step.Requests) - len(good)),
		PromptTokens: total(Values(good, func(r record.Request) *int64 { return r.PromptTokens })),
		CachedTokens: total(Values(good, func(r record.Request) *int64 { return r.CachedTokens })),
		GenTokens:    total(Values(good, func(r record.Request) *int64 { return r.GenTokens })),
		DecodeTokS:   Stats(Values(good, func(r record.Request) *float64 { return r.DecodeTokS })),
		PromptTokS:   Stats(Values(good, func(r record.Request) *float64 { return r.PromptTokS })),
		TTFTMs:       Stats(Values(good, func(r record.Request) *float64 { return r.TTFTMs })),
		TPOTMs:       Stats(Values(good, func(r record.Request) *float64 { return r.TPOTMs })),
		TotalMs:      Stats(Values(good, func(r record.Request) *float64 { return r.TotalMs })),

		PeakMemoryBytes:    peak(Values(step.Series, func(p record.Point) *int64 { return p.MemoryBytes })),
		PeakGPUMemoryBytes: peak(Values(step.Series, func(p record.Point) *int64 { return p.GPUMemoryBytes })),
		CPUPercent:         Stats(Values(step.Series, func(p record.Point) *float64 { return p.CPUPercent })).Mean,
		OtherCPUPercent:    Stats(Values(step.Series, func(p record.Point) *float64 { return p.OtherCPUPercent })).Mean,
		CeilingTokS:        Stats(Values(step.Series, func(p record.Point) *float64 { return p.CeilingTokS })).P50,
	}
	for _, finish := range Values(good, func(r record.Request) *string { return r.Finish }) {
		if finish == "length" {
			s.Cut++
		} else {
			s.Stopped++
		}
	}
	if s.CachedTokens != nil && s.PromptTokens != nil && *s.PromptTokens > 0 {
		s.CachedShare = new(min(1, float64(*s.CachedTokens)/float64(*s.PromptTokens)))
	}
	if s.GenTokens != nil && step.WallMs != nil {
		s.ThroughputTokS = Ratio(float64(*s.GenTokens)*1000, *step.WallMs)
	}
	if s.DecodeTokS.Mean != nil && s.CeilingTokS != nil {
		s.CeilingUsed = Ratio(*s.DecodeTokS.Mean, *s.CeilingTokS)
	}
	return s
}

// Succeeded leaves out the failed requests.
func Succeeded(requests []record.Request) []record.Request {
	return slices.DeleteFunc(slices.Clone(requests), func(r record.Request) bool { return r.Error != nil })
}

// Values picks one figure from each item that has it.
func Values[Item, V any](items []Item, pick func(Item) *V) []V {
	var values []V
	for _, item := range items {
		v := pick(item)
		if v != nil {
			values = append(values, *v)
		}
	}
	return values
}

// Stats gives the mean and the percentiles by nearest rank.
func Stats(values []float64) record.Stats {
	if len(values) == 0 {
		return record.Stats{}
	}
	sorted := slices.Sorted(slices.Values(values))
	rank := func(percent int) *float64 { return new(sorted[(percent*len(sorted)+99)/100-1]) }
	return record.Stats{Mean: new(*total(sorted) / float64(len(sorted))), P50: rank(50), P90: rank(90), P99: rank(99)}
}

// Ratio is a ÷ b, or nil unless both are above zero and the result is finite.
func Ratio(a, b float64) *float64 {
	r := a / b
	if a > 0 && b > 0 && r <= math.MaxFloat64 {
		return &r
	}
	return nil
}

func total[N int64 | float64](values []N) *N {
	if len(values) == 0 {
		return nil
	}
	var sum N
	for _, v := range values {
		sum += v
	}
	return &sum
}

func peak(values []int64) *int64 {
	if len(values) == 0 {
		return nil
	}
	return new(slices.Max(values))
}
