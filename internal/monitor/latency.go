package monitor

import (
	"time"

	"llmtop/internal/monitor/latency"
	"llmtop/internal/sample"
)

// The percentiles, which are always estimates.
const (
	FigureTTFTPercentiles  Figure = "ttft_percentiles_ms"
	FigureQueuePercentiles Figure = "queue_percentiles_ms"
)

// timings follows the histograms of a server that times its own requests.
type timings struct{ firstToken, queue, total latency.Series }

func (t *timings) read(reading *sample.Timings, at time.Duration) {
	if reading == nil {
		return
	}
	t.firstToken.Read(reading.FirstToken, at)
	t.queue.Read(reading.Queue, at)
	t.total.Read(reading.Total, at)
}

func (t *timings) describe(e *Server, now time.Duration) {
	e.TTFTHistogram, e.DurationHistogram = t.firstToken.Total(), t.total.Total()
	e.TTFTPercentiles, e.QueuePercentiles = t.firstToken.Recent(now), t.queue.Recent(now)
	if e.TTFTPercentiles != nil {
		e.Estimated = append(e.Estimated, FigureTTFTPercentiles)
	}
	if e.QueuePercentiles != nil {
		e.Estimated = append(e.Estimated, FigureQueuePercentiles)
	}
}
