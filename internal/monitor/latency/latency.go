// Package latency gives percentiles of recent requests, from the histograms that a server keeps of all of them.
package latency

import (
	"math"
	"slices"
	"time"

	"llmtop/internal/sample"
)

// Window is how far back the percentiles reach.
const Window = time.Minute

// Percentiles are in milliseconds. They are estimates: a histogram tells only between which bounds each lies.
type Percentiles struct {
	P50 float64 `json:"p50"`
	P90 float64 `json:"p90"`
	P99 float64 `json:"p99"`
}

// Series follows one histogram. The zero value has had no reading.
type Series struct {
	last *sample.Histogram
	// steps are what the readings in the window added, oldest first.
	steps []step
	total sample.Histogram
}

type step struct {
	at    time.Duration
	added sample.Histogram
}

// Read takes a reading. The first only sets the start, as its requests can be days old.
func (s *Series) Read(h *sample.Histogram, at time.Duration) {
	if h == nil || !wellFormed(h) {
		return
	}
	before := s.last
	s.last = h
	s.expire(at)
	if !slices.Equal(s.total.Bounds, h.Bounds) && len(h.Counts) > 0 {
		s.total, s.steps = sample.Histogram{Bounds: h.Bounds, Counts: make([]float64, len(h.Counts))}, nil
	}
	if before == nil {
		return
	}
	added := growth(before, h)
	if count(added) > 0 {
		s.steps = append(s.steps, step{at, added})
		s.total = sum(s.total, added)
	}
}

// wellFormed also holds for a histogram with no buckets yet.
func wellFormed(h *sample.Histogram) bool {
	const most = 1 << 53
	odd := func(v float64) bool { return !(v >= 0 && v <= most) }
	shaped := len(h.Counts) == len(h.Bounds)+1 || len(h.Counts)+len(h.Bounds) == 0
	return shaped && slices.IsSorted(h.Bounds) && !odd(h.Sum) && !slices.ContainsFunc(h.Counts, odd) && !slices.ContainsFunc(h.Bounds, odd)
}

// growth is all of now where the server began again.
func growth(before, now *sample.Histogram) sample.Histogram {
	if len(before.Counts) != len(now.Counts) || !slices.Equal(before.Bounds, now.Bounds) || count(*now) < count(*before) {
		return *now
	}
	added := sample.Histogram{Bounds: now.Bounds, Counts: make([]float64, len(now.Counts)), Sum: max(now.Sum-before.Sum, 0)}
	for i := range added.Counts {
		added.Counts[i] = max(now.Counts[i]-before.Counts[i], 0)
	}
	return added
}

func count(h sample.Histogram) (n float64) {
	for _, c := range h.Counts {
		n += c
	}
	return n
}

// sum changes neither, as snapshots hold the totals.
func sum(a, b sample.Histogram) sample.Histogram {
	both := sample.Histogram{Bounds: b.Bounds, Counts: slices.Clone(b.Counts), Sum: a.Sum + b.Sum}
	for i := range min(len(a.Counts), len(b.Counts)) {
		both.Counts[i] += a.Counts[i]
	}
	return both
}

func (s *Series) expire(now time.Duration) {
	s.steps = slices.DeleteFunc(s.steps, func(st step) bool { return now-st.at > Window })
}

// Total has all requests since the first reading, and is nil for a server with no such histogram.
func (s *Series) Total() *sample.Histogram {
	if len(s.total.Counts) == 0 {
		return nil
	}
	return new(s.total)
}

// Recent is nil where the window holds no request.
func (s *Series) Recent(now time.Duration) *Percentiles {
	s.expire(now)
	if len(s.steps) == 0 {
		return nil
	}
	recent := sum(sample.Histogram{}, s.steps[0].added)
	for _, st := range s.steps[1:] {
		recent.Sum += st.added.Sum
		for i := range min(len(recent.Counts), len(st.added.Counts)) {
			recent.Counts[i] += st.added.Counts[i]
		}
	}
	ms := func(share float64) float64 { return math.Round(quantile(recent, share)*1e4) / 10 }
	return &Percentiles{P50: ms(0.5), P90: ms(0.9), P99: ms(0.99)}
}

// quantile takes a bucket's requests as spread evenly, over as much of it as the histogram's
// sum allows. Without that, a queue that is always empty would show half of vLLM's first bound, 150 ms.
func quantile(h sample.Histogram, share float64) float64 {
	rank := share * count(h)
	bucket := 0
	isPast := func(bucket int) bool { return h.Counts[bucket] == 0 || rank > h.Counts[bucket] }
	for bucket < len(h.Counts)-1 && isPast(bucket) {
		rank -= h.Counts[bucket]
		bucket++
	}
	// The other buckets hold between these many of the seconds.
	var least, most float64
	for i, n := range h.Counts {
		if i != bucket && n > 0 {
			low, high := edges(h, i)
			least, most = least+n*low, most+n*high
		}
	}
	n := max(h.Counts[bucket], 1)
	low, high := edges(h, bucket)
	leastMean := min(max((h.Sum-most)/n, low), high)
	mostMean := min(max((h.Sum-least)/n, low), high)
	if n == 1 {
		return (leastMean + mostMean) / 2
	}
	low, high = max(low, 2*leastMean-high), min(high, 2*mostMean-low)
	return low + (high-low)*min(rank/n, 1)
}

func edges(h sample.Histogram, bucket int) (low, high float64) {
	high = math.Inf(1)
	if bucket > 0 {
		low = h.Bounds[bucket-1]
	}
	if bucket < len(h.Bounds) {
		high = h.Bounds[bucket]
	}
	return low, high
}
