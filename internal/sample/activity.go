package sample

// Asking says that a model's activity was asked for. Rates are unknown while
// the answer is overdue.
type Asking struct{}

// Activity is what a model is doing. Counters are cumulative, and an engine
// fills in those that it has.
type Activity struct {
	// Quiet stands for a reading that was not taken because the server's
	// processes did nothing: all is as it was.
	Quiet bool `json:"quiet,omitempty"`
	// Glanced says that the counters were asked for once more than this sample shows, which took a task id.
	Glanced bool `json:"glanced,omitempty"`
	// Problem names why there is no reading.
	Problem string `json:"problem,omitempty"`
	// Missed says that the Problem kept tokens from being counted, for good.
	Missed bool `json:"missed,omitempty"`
	// Dropped says that the last tokens of a cancelled reply, or of several, are missing from Generated.
	Dropped bool `json:"dropped,omitempty"`
	// Instance differs for each run of the counters; empty when unknown.
	Instance string `json:"instance,omitempty"`

	// Generated moves with every token.
	Generated *float64 `json:"generated,omitempty"`
	// Estimated says that Generated and Running are inferred.
	Estimated bool `json:"estimated,omitempty"`
	// Pace is only in recordings from before logs were samples of their own.
	Pace *Pace `json:"pace,omitempty"`
	// Finished moves only when a request ends, by all of its tokens.
	Finished *Counter `json:"finished,omitempty"`
	// FinishedSeconds is the time that those tokens took.
	FinishedSeconds *float64 `json:"finished_seconds,omitempty"`
	// SlotSteps moves by one for each busy slot in each batch.
	SlotSteps *float64 `json:"slot_steps,omitempty"`
	// Slots is read after the counters, so a request that they hold has left its slot.
	Slots []Slot `json:"slots,omitempty"`

	Running *int64 `json:"running,omitempty"`
	Queued  *int64 `json:"queued,omitempty"`

	// Prompt counts computed tokens only, and PromptSeconds the time spent on them.
	Prompt        *float64 `json:"prompt,omitempty"`
	PromptSeconds *float64 `json:"prompt_seconds,omitempty"`
	PromptCached  *float64 `json:"prompt_cached,omitempty"`

	Drafted       *float64 `json:"drafted,omitempty"`
	DraftAccepted *float64 `json:"draft_accepted,omitempty"`

	// KVUsed is a fraction of the KV cache.
	KVUsed      *float64 `json:"kv_used,omitempty"`
	Preemptions *float64 `json:"preemptions,omitempty"`
	// FirstTokens counts requests, and FirstTokenSeconds sums their waits.
	FirstTokens       *float64 `json:"first_tokens,omitempty"`
	FirstTokenSeconds *float64 `json:"first_token_seconds,omitempty"`
	Timings           *Timings `json:"timings,omitempty"`

	Notes []Note `json:"notes,omitempty"`
}

// Pace is the decode speed that a server's log tells.
type Pace struct {
	// Tokens were made since the last reading, at that speed; nil while it is unknown.
	Tokens *float64 `json:"tokens,omitempty"`
}

// Counter is a count that its server prints with few digits.
type Counter struct {
	Value float64 `json:"value"`
	// Step is the least change that shows; zero where the count is exact.
	Step float64 `json:"step,omitempty"`
}

// Slot is one place for a request, as the server shows it. Until a new
// request's first token, Decoded can still be that of the one before.
type Slot struct {
	ID   int64 `json:"id"`
	Busy bool  `json:"busy,omitempty"`
	// Task is nil in a slot that was never used.
	Task    *int64 `json:"task,omitempty"`
	Decoded int64  `json:"decoded,omitempty"`
	// Stale says that Decoded is known to be the last request's.
	Stale bool `json:"stale,omitempty"`
	// Replied says that an idle slot's request made its last token, and Cut that it
	// did not: it was cancelled, or asked for none.
	Replied bool  `json:"replied,omitempty"`
	Cut     bool  `json:"cut,omitempty"`
	Context int64 `json:"context,omitempty"`
	// Limit is the most tokens that the caller asked for, or zero.
	Limit int64 `json:"limit,omitempty"`
	// Held counts the prompt's tokens and the generated ones.
	Held *int64 `json:"held,omitempty"`
	// Computed is how much of the prompt was worked through so far, and Cached
	// how much of it was skipped.
	Computed *int64 `json:"computed,omitempty"`
	Cached   *int64 `json:"cached,omitempty"`
	// Drafts says that it decodes speculatively.
	Drafts bool `json:"drafts,omitempty"`
}
