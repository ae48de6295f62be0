package sample

import "time"

// Mark says that llmtop's own load on a server began or ended.
type Mark struct {
	Running bool `json:"running"`
}

// Baseline is the best that a server's model did in saved runs, and what it usually does.
type Baseline struct {
	Points []BaselinePoint `json:"points,omitempty"`
}

// BaselinePoint is the best speed at one concurrency and depth, with its set-up.
type BaselinePoint struct {
	// Run is empty for a speed that was learnt from past requests: from that many Replies,
	// and Until is the last time that one was so fast.
	Run     string    `json:"run"`
	Replies int64     `json:"replies,omitempty"`
	Until   time.Time `json:"until,omitzero"`

	Concurrency int64 `json:"concurrency"`
	// Depth is the tokens that a stream held, halfway through its reply.
	Depth int64 `json:"depth"`
	// StreamTokS is one stream's speed.
	StreamTokS float64  `json:"stream_tok_s"`
	Version    string   `json:"version,omitempty"`
	Context    *int64   `json:"context,omitempty"`
	GPUShare   *float64 `json:"gpu_share,omitempty"`
	Flags      []string `json:"flags,omitempty"`
}
