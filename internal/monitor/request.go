package monitor

import (
	"time"

	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

// Request is one request to a server. A nil figure is unknown.
type Request struct {
	// ID is the same from the queue to the end.
	ID       string         `json:"id"`
	ServerID string         `json:"server_id"`
	Model    *string        `json:"model"`
	Slot     *int64         `json:"slot"`
	State    requests.State `json:"state"`
	Caller   *Caller        `json:"caller"`

	// Started is its arrival, or where that was not seen, its slot's start. The times count from it.
	Started time.Time `json:"started"`
	QueueMs *float64  `json:"queue_ms"`
	TTFTMs  *float64  `json:"ttft_ms"`
	// TotalMs is known once it has ended.
	TotalMs *float64 `json:"total_ms"`

	// PromptTokens includes CachedTokens. ComputedTokens is how many of the others are done.
	PromptTokens   *int64 `json:"prompt_tokens"`
	CachedTokens   *int64 `json:"cached_tokens"`
	ComputedTokens *int64 `json:"computed_tokens"`
	GenTokens      *int64 `json:"gen_tokens"`
	// PromptProgress, from 0 to 1, and SecondsLeft are of the prompt.
	PromptProgress *float64 `json:"prompt_progress"`
	SecondsLeft    *float64 `json:"seconds_left"`
	PromptTokS     *float64 `json:"prompt_tok_s"`
	DecodeTokS     *float64 `json:"decode_tok_s"`
	// ContextUsed is the fraction of its context that its prompt and reply fill.
	ContextUsed *float64 `json:"context_used"`
	// RecomputedSeconds is the time spent on tokens that the server had held before.
	RecomputedSeconds *float64 `json:"recomputed_seconds"`

	Notes []sample.Note `json:"notes"`
	// Estimated lists the JSON keys whose values are estimates.
	Estimated []Figure `json:"estimated"`
}

// Caller is who sent a request.
type Caller struct {
	// Name is the program, else the container, the user or the address.
	Name    string  `json:"name"`
	Address *string `json:"address"`
	PID     *int    `json:"pid"`
}
