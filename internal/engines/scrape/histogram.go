package scrape

import (
	"maps"
	"math"
	"slices"
	"strconv"

	"llmtop/internal/sample"
)

// mostBuckets is several times what any server has.
const mostBuckets = 200

// HistogramNames lists the series that Histogram needs.
func HistogramNames(histograms ...string) (names []string) {
	for _, name := range histograms {
		names = append(names, name+"_bucket", name+"_sum")
	}
	return names
}

// Histogram adds up the series of a histogram. It is nil if the page has no whole one.
func (p Page) Histogram(name string) *sample.Histogram {
	atMost := map[float64]float64{}
	for _, point := range p[name+"_bucket"] {
		bound, err := strconv.ParseFloat(point.Label("le"), 64)
		if err == nil && bound >= 0 {
			atMost[bound] += point.Value
		}
	}
	_, ends := atMost[math.Inf(1)]
	sum := p[name+"_sum"].Sum()
	if !ends || sum == nil || len(atMost) > mostBuckets {
		return nil
	}
	bounds := slices.Sorted(maps.Keys(atMost))
	h := &sample.Histogram{Bounds: bounds[:len(bounds)-1], Sum: *sum}
	below := 0.0
	for _, bound := range bounds {
		h.Counts = append(h.Counts, max(atMost[bound]-below, 0))
		below = max(below, atMost[bound])
	}
	return h
}
