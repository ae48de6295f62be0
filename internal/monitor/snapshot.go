package monitor

import (
	"time"

	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/monitor/latency"
	"llmtop/internal/sample"
)

// Schema is the version of a snapshot's JSON.
const Schema = 1

// Snapshot is all that is known at one moment. A nil figure is unknown. It is
// never changed once made, so subscribers may keep it.
type Snapshot struct {
	Schema  int       `json:"schema"`
	Time    time.Time `json:"time"`
	Hosts   []Host    `json:"hosts"`
	Servers []Server  `json:"servers"`
	// Requests are those in flight, and those that ended since the last snapshot.
	Requests []Request `json:"requests"`
	// Events are those new since the last snapshot.
	Events []Event `json:"events"`
	// Pending is set while a host that was passed to Monitor.Await is not ready.
	Pending bool `json:"-"`
}

// Host is one machine.
type Host struct {
	Name string `json:"name"`
	// Problem says why a remote host is out of reach.
	Problem *string `json:"problem"`
	// CPUPercent is of all cores together, 0 to 100.
	CPUPercent       *float64 `json:"cpu_percent"`
	MemoryUsedBytes  *int64   `json:"memory_used_bytes"`
	MemoryTotalBytes *int64   `json:"memory_total_bytes"`
	SwapUsedBytes    *int64   `json:"swap_used_bytes"`
	SwapTotalBytes   *int64   `json:"swap_total_bytes"`
	// Bandwidth is that of its RAM.
	Bandwidth *Bandwidth    `json:"bandwidth"`
	GPUs      []GPU         `json:"gpus"`
	Notes     []sample.Note `json:"notes"`
}

// Bandwidth is how fast a device reads its memory, and how that is known.
type Bandwidth struct {
	GBs        float64    `json:"gbs"`
	Source     string     `json:"source"`
	MeasuredAt *time.Time `json:"measured_at"`
	// Busy is set where it was measured beside other work, and is too low.
	Busy bool `json:"measured_busy"`
}

// State is what a server is doing.
type State string

// The states of a server's entry.
const (
	Busy         State = "busy"
	Idle         State = "idle"
	Loading      State = "loading"
	Sleeping     State = "sleeping"
	Stalled      State = "stalled"
	Unauthorized State = "unauthorized"
	Down         State = "down"
	// Up is a server that answers but does not show its activity.
	Up State = "up"
)

// Server is one loaded model of a server, or a server with none. ID and Model
// together name the entry.
type Server struct {
	ID        string  `json:"id"`
	Name      string  `json:"name"`
	Host      string  `json:"host"`
	URL       *string `json:"url"`
	Engine    *string `json:"engine"`
	Version   *string `json:"version"`
	Container *string `json:"container"`
	State     State   `json:"state"`
	// Problem names the cause of Down and Unauthorized.
	Problem *string `json:"problem"`
	// Pending is set until its first answer, and its first rate, can have come.
	Pending bool `json:"-"`
	// Sweeping is set while llmtop's own load runs on it.
	Sweeping bool `json:"sweeping"`

	Model      *string `json:"model"`
	Quant      *string `json:"quant"`
	ModelBytes *int64  `json:"model_bytes"`
	// GPUShare is the fraction of the model that is on GPUs.
	GPUShare  *float64   `json:"gpu_share"`
	ExpiresAt *time.Time `json:"expires_at"`
	Flags     []string   `json:"flags"`
	// LoggedFlags are its runner's by the server's log, where Flags has none.
	LoggedFlags []string `json:"-"`

	DecodeTokS      *float64 `json:"decode_tok_s"`
	StreamTokS      *float64 `json:"stream_tok_s"`
	PromptTokS      *float64 `json:"prompt_tok_s"`
	GeneratedTokens *int64   `json:"generated_tokens"`
	PromptTokens    *int64   `json:"prompt_tokens"`
	// CachedTokens are the prompt tokens that PromptTokens leaves out.
	CachedTokens *int64 `json:"-"`
	// CacheShare and DraftAcceptance are fractions, since llmtop began watching.
	CacheShare      *float64 `json:"prompt_cache_share"`
	DraftAcceptance *float64 `json:"draft_acceptance"`
	// TTFTMs is the mean over the requests whose first token came in this round.
	TTFTMs      *float64 `json:"ttft_ms"`
	Preemptions *int64   `json:"preemptions"`
	// The percentiles are of the last minute, on a server that keeps histograms. Timings has those, since llmtop began watching.
	TTFTPercentiles  *latency.Percentiles `json:"ttft_percentiles_ms"`
	QueuePercentiles *latency.Percentiles `json:"queue_percentiles_ms"`
	Timings          *sample.Timings      `json:"-"`

	SlotsBusy  *int64 `json:"slots_busy"`
	SlotsTotal *int64 `json:"slots_total"`
	Queued     *int64 `json:"queued"`
	Slots      []Slot `json:"slots"`
	// ContextTokens is the most that one request can hold.
	ContextTokens *int64 `json:"context_tokens"`
	// SharedPool says whether all slots draw on one context, where the flags are known.
	SharedPool *bool `json:"shared_kv_pool"`
	// KVUsed is the fraction of the KV cache that running requests hold.
	KVUsed *float64 `json:"kv_cache_used"`

	// CPUPercent is of one core, as in top.
	CPUPercent       *float64 `json:"cpu_percent"`
	MemoryBytes      *int64   `json:"memory_bytes"`
	MemoryLimitBytes *int64   `json:"memory_limit_bytes"`
	// MemoryHighBytes is set where the server is slowed down past a limit, and not killed.
	MemoryHighBytes *int64 `json:"memory_high_bytes"`
	// MemoryPressure is the share of the time that it waits for memory.
	MemoryPressure *float64 `json:"memory_pressure"`
	AnonymousBytes *int64   `json:"memory_anonymous_bytes"`
	MappedBytes    *int64   `json:"memory_mapped_bytes"`
	SwapBytes      *int64   `json:"swap_bytes"`
	GPUMemoryBytes *int64   `json:"gpu_memory_bytes"`
	// GPUs are the indexes of those that it holds memory on.
	GPUs           []int    `json:"gpus"`
	TokensPerJoule *float64 `json:"tokens_per_joule"`
	// ContextRoom estimates how many more tokens of context would fit in memory.
	ContextRoom *int64 `json:"context_room_tokens"`
	// MaxContextTokens is the most that ContextTokens could then be, up to what the model was trained for.
	MaxContextTokens *int64 `json:"max_context_tokens"`
	// Memory is what the model takes on each of its GPUs, and last in RAM. It is empty where that is not known.
	Memory []ceiling.Holding `json:"memory"`
	// Fit asks whether it would fit with other settings, and Trace tells where a token's time goes. Either can be nil.
	Fit   *ceiling.Question `json:"-"`
	Trace *ceiling.Trace    `json:"-"`

	// CeilingTokS is one stream's limit, and CeilingAllTokS that of the running streams together.
	CeilingAllTokS *float64 `json:"ceiling_all_tok_s"`
	CeilingTokS    *float64 `json:"ceiling_tok_s"`
	CeilingUsed    *float64 `json:"ceiling_used"`
	CeilingSource  *string  `json:"ceiling_source"`
	// StepBytes is what one stream's decode step reads.
	StepBytes *int64 `json:"step_bytes"`
	// KVBytesPerToken is the cache that one more token of context needs.
	KVBytesPerToken *int64 `json:"kv_bytes_per_token"`
	// BandwidthGBs is that of the memory that holds the model.
	BandwidthGBs     *float64 `json:"bandwidth_gbs"`
	BandwidthUsedGBs *float64 `json:"bandwidth_used_gbs"`

	Verdict *sample.Note `json:"verdict"`
	// Estimated lists the JSON keys whose values are estimates.
	Estimated []Figure      `json:"estimated"`
	Notes     []sample.Note `json:"notes"`
}

// Phase is what a slot is doing.
type Phase string

// The phases of a slot.
const (
	PhaseIdle   Phase = "idle"
	PhasePrompt Phase = "prompt"
	PhaseDecode Phase = "decode"
)

// Slot is one place for a request.
type Slot struct {
	ID         int64    `json:"id"`
	Phase      Phase    `json:"phase"`
	DecodeTokS *float64 `json:"decode_tok_s"`
	// GeneratedTokens is of the running request. HeldTokens adds its prompt,
	// where the server tells.
	GeneratedTokens *int64 `json:"generated_tokens"`
	HeldTokens      *int64 `json:"held_tokens"`
	ContextTokens   *int64 `json:"context_tokens"`
}
