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
)

var dialect = scrape.Dialect{
	Prefix: "vllm",
	Names: []string{
		generated, prompt, promptBySource, cacheHits, running, waiting, preemptions,
		kvUsed, oldKVUsed, firstTokens, firstTokenWait, drafted, accepted, sleepState,
	},
	VersionPaths: []string{"/version"},
	NoMetrics:    "It shows no activity: start it without --disable-log-stats.",
	Activity:     activity,
	Asleep: func(page scrape.Page) bool {
		awake := page[sleepState].Where("sleep_state", "awake").Sum()
		return awake != nil && *awake == 0
	},
}

// activity adds up the engines of a data-parallel server.
func activity(_ string, page scrape.Page) sample.Activity {
	a := sample.Activity{
		Generated:         page[generated].Sum(),
		Running:           page[running].Count(),
		Queued:            page[waiting].Count(),
		Preemptions:       page[preemptions].Sum(),
		FirstTokens:       page[firstTokens].Sum(),
		FirstTokenSeconds: page[firstTokenWait].Sum(),
		Drafted:           page[drafted].Sum(),
		DraftAccepted:     page[accepted].Sum(),
		// Some versions give the one figure under both names.
		KVUsed: cmp.Or(page[kvUsed].Share(), page[oldKVUsed].Share()),
	}
	all, hits := page[prompt].Sum(), page[cacheHits].Sum()
	switch computed := page[promptBySource].Where("source", "local_compute").Sum(); {
	case computed != nil:
		a.Prompt, a.PromptCached = computed, new(*page[promptBySource].Sum()-*computed)
	case all != nil && hits != nil:
		a.Prompt, a.PromptCached = new(max(*all-*hits, 0)), hits
	case all != nil:
		// Their gpu_prefix_cache_hits_total counts blocks in some versions and tokens in others.
		a.Prompt = all
		a.Notes = []sample.Note{{Code: "prompt_includes_cache", Message: "This version counts cached prompt tokens as computed ones."}}
	}
	return a
}
