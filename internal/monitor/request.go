package monitor

import (
	"time"

	"llmtop/internal/maybe"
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

// request is a record as a snapshot shows it.
func (s *server) request(id, model string, r requests.Record) Request {
	waited := maybe.Value(r.Waited)
	out := Request{
		ID: id, ServerID: s.id(), Model: maybe.NonZero(model), State: r.State,
		Started: stamp(s.host.timeOf(r.Began - waited)), QueueMs: milliseconds(r.Waited),
		PromptTokens: r.Prompt, CachedTokens: r.Cached, ComputedTokens: r.Computed, GenTokens: r.Generated,
		PromptProgress: rounded(r.Progress), PromptTokS: rounded(r.PromptSpeed), DecodeTokS: rounded(r.DecodeSpeed),
		Notes: []sample.Note{}, Estimated: []Figure{},
	}
	if r.Slot >= 0 {
		out.Slot = &r.Slot
	}
	if r.PromptTime != nil {
		out.TTFTMs = milliseconds(new(waited + *r.PromptTime))
	}
	if r.State.Ended() {
		out.TotalMs = milliseconds(new(waited + max(r.Ended-r.Began, maybe.Value(r.PromptTime))))
	}
	if r.Left != nil {
		out.SecondsLeft = new(r.Left.Round(100 * time.Millisecond).Seconds())
	}
	if r.State == requests.Prompt && r.Generated == nil {
		out.GenTokens = new(int64(0))
	}
	filled := r.Held
	if r.Prompt != nil {
		filled = new(*r.Prompt + maybe.Value(r.Generated))
	}
	if filled != nil && r.Context != nil {
		out.ContextUsed = ratio(float64(min(*filled, *r.Context)), float64(*r.Context))
	}

	prompting := r.State == requests.Prompt
	// A request that only the readings saw began and ended between two of them.
	timedByPolls := r.Slack > 0 && r.Waited == nil && r.PromptTime == nil && r.Slot >= 0
	vague := r.Guessed.Times || timedByPolls
	out.estimate(FigurePromptTokens, r.Guessed.Prompt && out.PromptTokens != nil)
	out.estimate(FigureCachedTokens, r.Guessed.Cached && out.CachedTokens != nil)
	out.estimate(FigureGenTokens, r.Guessed.Generated && out.GenTokens != nil)
	out.estimate(FigureContextUsed, r.Guessed.Prompt && out.ContextUsed != nil)
	out.estimate(FigurePromptProgress, prompting && out.PromptProgress != nil)
	out.estimate(FigureSecondsLeft, out.SecondsLeft != nil)
	out.estimate(FigurePromptTokS, r.Guessed.PromptSpeed && out.PromptTokS != nil)
	out.estimate(FigureDecodeTokS, r.Guessed.Times && out.DecodeTokS != nil)
	out.estimate(FigureTTFTMs, vague && out.TTFTMs != nil)
	out.estimate(FigureTotalMs, vague && out.TotalMs != nil)
	return out
}
