package sample

// Timings are a server's own account of how long its requests took, since it began.
type Timings struct {
	// FirstToken and Total count from a request's arrival. Queue is its wait for its first batch.
	FirstToken *Histogram `json:"first_token,omitempty"`
	Queue      *Histogram `json:"queue,omitempty"`
	Total      *Histogram `json:"total,omitempty"`
	// PromptTokens were computed in PromptSeconds, with no time in the queue. Both move when a request ends.
	PromptTokens  *float64 `json:"prompt_tokens,omitempty"`
	PromptSeconds *float64 `json:"prompt_seconds,omitempty"`
}

// Histogram counts requests by the seconds that they took.
type Histogram struct {
	// Bounds rise. Counts has one more: Counts[i] requests took more than
	// Bounds[i-1] and at most Bounds[i], and the last took more than all.
	Bounds []float64 `json:"bounds"`
	Counts []float64 `json:"counts"`
	Sum    float64   `json:"sum"`
}
