package monitor

import (
	"time"

	"llmtop/internal/monitor/latency"
	"llmtop/internal/sample"
)

// The percentiles, which are placed within a histogram's buckets.
const (
	FigureTTFTPercentiles  Figure = "ttft_percentiles_ms"
	FigureQueuePercentiles Figure = "queue_percentiles_ms"
)

// latencies follow the histograms that vLLM and SGLang keep of a model's requests.
type latencies struct{ firstToken, queue, total latency.Series }

func (l *latencies) read(timings *sample.Timings, at time.Duration) {
	if timings == nil {
		return
	}
	l.firstToken.Read(timings.FirstToken, at)
	l.queue.Read(timings.Queue, at)
	l.total.Read(timings.Total, at)
}

func (l *latencies) describe(e *Server, now time.Duration) {
	e.TTFTPercentiles, e.QueuePercentiles = l.firstToken.Recent(now), l.queue.Recent(now)
	e.estimate(FigureTTFTPercentiles, e.TTFTPercentiles != nil)
	e.estimate(FigureQueuePercentiles, e.QueuePercentiles != nil)
	totals := sample.Timings{FirstToken: l.firstToken.Total(), Queue: l.queue.Total(), Total: l.total.Total()}
	if totals != (sample.Timings{}) {
		e.Timings = &totals
	}
}
