package vllm

import (
	"cmp"

	"llmtop/internal/engines/scrape"
	"llmtop/internal/sample"
)

const (
	generated      = "generation_tokens_total"
	prompt         = "prompt_tokens_total"
	promptBySource = "prompt_tokens_by_source_total"
	cacheHits      = "prefix_cache_hits_total"
	running        = "num_requests_running"
	waiting        = "num_requests_waiting"
	preemptions    = "num_preemptions_total"
	kvUsed         = "kv_cache_usage_perc"
	oldKVUsed      = "gpu_cache_usage_perc"
	firstTokens    = "time_to_first_token_seconds_count"
	firstTokenWait = "time_to_first_token_seconds_sum"
	drafted        = "spec_decode_num_draft_tokens_total"
	accepted       = "spec_decode_num_accepted_tokens_total"
	sleepState     = "engine_sleep_state"
	prefillTokens  = "request_prefill_kv_computed_tokens_sum"
	prefillSeconds = "request_prefill_time_seconds_sum"
)

// The histograms.
const (
	firstTokenTimes = "time_to_first_token_seconds"
	queueTimes      = "request_queue_time_seconds"
	totalTimes      = "e2e_request_latency_seconds"
)

func dialect() scrape.Dialect {
	models := map[string]*prompts{}
	return scrape.Dialect{
		Prefix: "vllm",
		Names: append([]string{
			generated, prompt, promptBySource, cacheHits, running, waiting, preemptions,
			kvUsed, oldKVUsed, firstTokens, drafted, accepted, sleepState, prefillTokens, prefillSeconds,
		}, scrape.HistogramNames(firstTokenTimes, queueTimes, totalTimes)...),
		VersionPaths: []string{"/version"},
		NoMetrics:    "It shows no activity: start it without --disable-log-stats.",
		Activity: func(model string, page scrape.Page) sample.Activity {
			if models[model] == nil {
				models[model] = &prompts{}
			}
			return activity(page, models[model])
		},
		Asleep: func(page scrape.Page) bool {
			awake := page[sleepState].Where("sleep_state", "awake").Sum()
			return awake != nil && *awake == 0
		},
	}
}

// prompts is the last reading of all prompt tokens, and of the computed ones.
type prompts struct{ all, computed float64 }

// less gives the computed prompt tokens: all, less the cache hits. vLLM counts hits before their prompt,
// so the difference can dip. It is held at its highest, as a counter that falls looks like a restart.
func (p *prompts) less(all, hits float64) *float64 {
	if all < p.all {
		p.computed = 0
	}
	p.all, p.computed = all, max(p.computed, all-hits)
	return new(p.computed)
}

// activity adds up the engines of a data-parallel server.
func activity(page scrape.Page, last *prompts) sample.Activity {
	a := sample.Activity{
		Generated:         page[generated].Sum(),
		Running:           page[running].Count(),
		Queued:            page[waiting].Count(),
		Preemptions:       page[preemptions].Sum(),
		FirstTokens:       page[firstTokens].Sum(),
		FirstTokenSeconds: page[firstTokenWait].Sum(),
		Drafted:           page[drafted].Sum(),
		DraftAccepted:     page[accepted].Sum(),
		Timings:           timings(page),
		// Some versions give the one figure under both names.
		KVUsed: cmp.Or(page[kvUsed].Share(), page[oldKVUsed].Share()),
	}
	all, hits := page[prompt].Sum(), page[cacheHits].Sum()
	switch computed := page[promptBySource].Where("source", "local_compute").Sum(); {
	case computed != nil:
		a.Prompt, a.PromptCached = computed, new(*page[promptBySource].Sum()-*computed)
	case all != nil && hits != nil:
		a.Prompt, a.PromptCached = last.less(*all, *hits), hits
	case all != nil:
		// Their gpu_prefix_cache_hits_total counts blocks in some versions and tokens in others.
		a.Prompt = all
		a.Notes = []sample.Note{{Code: sample.NotePromptIncludesCache, Message: "This version counts cached prompt tokens as computed ones."}}
	}
	return a
}

func timings(page scrape.Page) *sample.Timings {
	t := sample.Timings{
		FirstToken: page.Histogram(firstTokenTimes),
		Queue:      page.Histogram(queueTimes),
		Total:      page.Histogram(totalTimes),
	}
	tokens, seconds := page[prefillTokens].Sum(), page[prefillSeconds].Sum()
	if tokens != nil && seconds != nil {
		t.PromptTokens, t.PromptSeconds = tokens, seconds
	}
	if t == (sample.Timings{}) {
		return nil
	}
	return &t
}
