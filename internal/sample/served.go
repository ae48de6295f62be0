package sample

// Served are the requests that a proxy has finished since the last such sample, from its own list, oldest first.
type Served struct {
	Requests []ServedRequest `json:"requests"`
}

// ServedRequest has counts only. A nil one is unknown.
type ServedRequest struct {
	Model  string `json:"model,omitempty"`
	Status int    `json:"status"`
	// Ms is from its arrival to its end, which was AgoMs before the sample's time, to about a second.
	Ms    int64 `json:"ms"`
	AgoMs int64 `json:"ago,omitempty"`
	// Prompt includes Cached.
	Prompt     *int64   `json:"prompt,omitempty"`
	Cached     *int64   `json:"cached,omitempty"`
	Generated  *int64   `json:"generated,omitempty"`
	PromptTokS *float64 `json:"prompt_tok_s,omitempty"`
	DecodeTokS *float64 `json:"decode_tok_s,omitempty"`
}
