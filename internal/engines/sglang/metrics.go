package sglang

import (
	"cmp"
	"time"

	"llmtop/internal/engines/scrape"
	"llmtop/internal/sample"
)

// Each scheduler publishes these, with its ranks as labels.
const (
	realtime  = "realtime_tokens_total"
	running   = "num_running_reqs"
	waiting   = "num_queue_reqs"
	kvUsed    = "token_usage"
	retracted = "num_retracted_requests_total"
)

// The front end publishes these, split by priority and other labels that all add up.
const (
	generated      = "generation_tokens_total"
	prompt         = "prompt_tokens_total"
	cached         = "cached_tokens_total"
	firstTokens    = "time_to_first_token_seconds_count"
	firstTokenWait = "time_to_first_token_seconds_sum"
)

// The histograms. The schedulers publish that of the queue, and the front end the others.
const (
	firstTokenTimes = "time_to_first_token_seconds"
	queueTimes      = "queue_time_seconds"
	totalTimes      = "e2e_request_latency_seconds"
)

// gaugeLag is how long the gauges can still show the last batch: an idle
// scheduler refreshes them every 30 s.
const gaugeLag = 35 * time.Second

// progress is a model's count of all tokens, and when that last moved.
type progress struct {
	tokens float64
	moved  time.Time
}

func dialect(now func() time.Time) scrape.Dialect {
	models := map[string]progress{}
	return scrape.Dialect{
		Prefix: "sglang",
		Names: append([]string{
			realtime, running, waiting, kvUsed, retracted, generated, prompt, cached, firstTokens,
		}, scrape.HistogramNames(firstTokenTimes, queueTimes, totalTimes)...),
		VersionPaths: []string{"/server_info", "/get_server_info"},
		NoMetrics:    "It shows no activity: start it with --enable-metrics.",
		Activity: func(model string, page scrape.Page) sample.Activity {
			a := activity(page)
			tokens := page[realtime].Sum()
			if tokens == nil {
				return a
			}
			switch last, seen := models[model]; {
			case !seen || last.tokens != *tokens:
				models[model] = progress{*tokens, now()}
			case a.Running != nil && *a.Running > 0 && now().Sub(last.moved) < gaugeLag:
				a.Running, a.Queued, a.KVUsed = nil, nil, nil
			}
			return a
		},
	}
}

func activity(page scrape.Page) sample.Activity {
	tokens := func(mode string) *float64 { return orZero(replicas(page[realtime].Where("mode", mode)).Sum()) }
	// A labelled counter is not on the page until it first moves.
	a := sample.Activity{
		Running:           replicas(page[running]).Count(),
		Queued:            replicas(page[waiting]).Count(),
		KVUsed:            replicas(page[kvUsed]).Share(),
		Preemptions:       replicas(page[retracted]).Sum(),
		FirstTokens:       orZero(page[firstTokens].Sum()),
		FirstTokenSeconds: orZero(page[firstTokenWait].Sum()),
		Timings:           timings(page),
	}
	switch {
	case len(page[realtime]) > 0:
		a.Generated, a.Prompt, a.PromptCached = tokens("decode"), tokens("prefill_compute"), tokens("prefill_cache")
		// Every version with live tokens counts retractions.
		a.Preemptions = orZero(a.Preemptions)
	case len(page[generated]) > 0:
		a.Finished, a.PromptCached = &sample.Counter{Value: *page[generated].Sum()}, orZero(page[cached].Sum())
		a.Prompt = new(max(*orZero(page[prompt].Sum())-*a.PromptCached, 0))
		a.Notes = []sample.Note{{Code: "not_live", Message: "This version counts tokens only when a request ends: a newer one shows its live speed."}}
	}
	return a
}

// timings has an empty histogram for one that is not on the page yet, so that its first request counts.
// Ranks that count the same requests do not change the queue's percentiles.
func timings(page scrape.Page) *sample.Timings {
	histogram := func(name string) *sample.Histogram { return cmp.Or(page.Histogram(name), &sample.Histogram{}) }
	return &sample.Timings{FirstToken: histogram(firstTokenTimes), Queue: histogram(queueTimes), Total: histogram(totalTimes)}
}

// replicas keeps one series of each copy of the model. Its tensor, pipeline and
// expert ranks all count the same requests, and a priority is a part of the total.
func replicas(all scrape.Series) (kept scrape.Series) {
	index := map[string]int{}
	for _, p := range all.Where("priority", "") {
		rank := p.Label("dp_rank")
		if i, seen := index[rank]; seen {
			kept[i].Value = max(kept[i].Value, p.Value)
			continue
		}
		index[rank] = len(kept)
		kept = append(kept, p)
	}
	return kept
}

func orZero(v *float64) *float64 { return cmp.Or(v, new(0.0)) }
