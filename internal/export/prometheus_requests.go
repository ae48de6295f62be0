package export

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

// bounds are the histograms' buckets, in seconds: from a cached prompt on a GPU to a long one on a CPU.
var bounds = []float64{0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640, 1280}

var outcomes = []requests.State{requests.Done, requests.Cancelled, requests.Failed}

// requestStats are one model's requests since llmtop began watching. Nothing in them names a caller.
type requestStats struct {
	ended             map[requests.State]float64
	firstToken, total sample.Histogram
	// own are the server's own histograms. They miss no request, so they replace those above when present.
	own  *sample.Timings
	seen time.Time
}

// requestCounts are keyed by a model's labels.
type requestCounts map[string]*requestStats

func (c requestCounts) add(s *monitor.Snapshot) {
	for i := range s.Servers {
		e := &s.Servers[i]
		// Counting from zero lets Prometheus see the first request as a rise.
		showsWork := e.State == monitor.Busy || e.State == monitor.Idle || e.State == monitor.Loading
		counted := showsWork || c[modelLabels(e)] != nil
		if e.Model == nil || !counted {
			continue
		}
		stats := c.of(modelLabels(e), s.Time)
		if e.Timings != nil && e.Timings.Total != nil {
			stats.own = e.Timings
		}
	}
	for i := range s.Requests {
		r := &s.Requests[i]
		if !r.State.Ended() {
			continue
		}
		stats := c.of(requestLabels(s, r), s.Time)
		stats.ended[r.State]++
		observe(&stats.firstToken, r.TTFTMs)
		observe(&stats.total, r.TotalMs)
	}
	maps.DeleteFunc(c, func(_ string, stats *requestStats) bool { return s.Time.Sub(stats.seen) > keepFor })
}

func (c requestCounts) of(labels string, now time.Time) *requestStats {
	if c[labels] == nil {
		empty := func() sample.Histogram {
			return sample.Histogram{Bounds: bounds, Counts: make([]float64, len(bounds)+1)}
		}
		c[labels] = &requestStats{ended: map[requests.State]float64{}, firstToken: empty(), total: empty()}
	}
	c[labels].seen = now
	return c[labels]
}

// requestLabels are those of a request's model, which need not be loaded any more.
// One that names no model is for its server's only one.
func requestLabels(s *monitor.Snapshot, r *monitor.Request) string {
	entry := monitor.Server{ID: r.ServerID, Model: r.Model}
	var entries []*monitor.Server
	for i := range s.Servers {
		if e := &s.Servers[i]; e.ID == r.ServerID {
			entries = append(entries, e)
		}
	}
	for _, e := range entries {
		itsOnly := r.Model == nil && len(entries) == 1
		if itsOnly || maybe.Value(e.Model) == maybe.Value(r.Model) {
			return modelLabels(e)
		}
		entry.Host, entry.Engine = e.Host, e.Engine
	}
	return modelLabels(&entry)
}

func observe(h *sample.Histogram, ms *float64) {
	if ms == nil {
		return
	}
	bucket, _ := slices.BinarySearch(h.Bounds, *ms/1000)
	h.Counts[bucket]++
	h.Sum += *ms / 1000
}

func (out page) addRequests(counts requestCounts) {
	for l, stats := range counts {
		if stats.own != nil {
			// A histogram does not tell how a request ended.
			ended := out.addHistogram(requestDuration, l, stats.own.Total)
			out[series{family: requestsEnded, labels: with(l, "outcome", "unknown")}] = ended
			out.addHistogram(requestFirstToken, l, stats.own.FirstToken)
			continue
		}
		for _, outcome := range outcomes {
			out[series{family: requestsEnded, labels: with(l, "outcome", string(outcome))}] = stats.ended[outcome]
		}
		out.addHistogram(requestFirstToken, l, &stats.firstToken)
		out.addHistogram(requestDuration, l, &stats.total)
	}
}

// histogramPart is one of the lines of a histogram. It is zero for any other series.
type histogramPart struct {
	// order puts the buckets in order, before the sum and the count.
	order  int
	suffix string
	bound  string
}

// addHistogram returns the count.
func (out page) addHistogram(f *family, l string, h *sample.Histogram) (count float64) {
	if h == nil {
		return 0
	}
	for i, n := range h.Counts {
		count += n
		bound := "+Inf"
		if i < len(h.Bounds) {
			bound = strconv.FormatFloat(h.Bounds[i], 'f', -1, 64)
		}
		out[series{f, l, histogramPart{i, "_bucket", bound}}] = count
	}
	out[series{f, l, histogramPart{order: len(h.Counts), suffix: "_sum"}}] = h.Sum
	out[series{f, l, histogramPart{order: len(h.Counts) + 1, suffix: "_count"}}] = count
	return count
}
