// Package record is the format of a run: what `bench --json` prints and what is
// saved. Fields are only ever added, and a nil figure is unknown.
package record

import (
	"encoding/json"
	"slices"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

// Schema is the version of a run's JSON.
const Schema = 1

// List is a slice that is never null in JSON.
type List[T any] []T

// MarshalJSON writes an empty list as [].
func (l List[T]) MarshalJSON() ([]byte, error) {
	if len(l) == 0 {
		return []byte("[]"), nil
	}
	return json.Marshal([]T(l))
}

// Status is how far a run got.
type Status string

// The statuses of a run.
const (
	Running   Status = "running"
	Done      Status = "done"
	Cancelled Status = "cancelled"
	// Failed is a run with a failed request, or one that could not go on.
	Failed Status = "failed"
)

// Run is one sweep.
type Run struct {
	Schema  int        `json:"schema"`
	ID      string     `json:"id"`
	Status  Status     `json:"status"`
	Started time.Time  `json:"started"`
	Ended   *time.Time `json:"ended"`
	// Error says why a failed run failed.
	Error  *string           `json:"error"`
	Preset string            `json:"preset"`
	Labels map[string]string `json:"labels"`
	// Setups has an entry for each model on each server, in each variant.
	Setups      List[Setup]         `json:"setups"`
	Steps       List[Step]          `json:"steps"`
	Ranking     List[Rank]          `json:"ranking"`
	Events      List[monitor.Event] `json:"events"`
	Limitations List[sample.Note]   `json:"limitations"`
	// Dataset is set where a load test's prompts came from a file.
	Dataset *Dataset `json:"dataset"`
	// Objectives has each of --slo for each subject.
	Objectives List[Objective] `json:"slo"`
	// Winner is the setting that is shown to be better than all others; nil where none is.
	Winner *string `json:"winner"`
	// Verdict says in words what a flag sweep shows, and what would settle the rest.
	Verdict *sample.Note `json:"verdict"`
}

// Subject names what is measured. It ties steps and ranks to their Setup.
type Subject struct {
	ServerID string `json:"server_id"`
	Model    string `json:"model"`
	// Variant is the settings that a run varied, as "t=2 ub=128".
	Variant string `json:"variant,omitempty"`
}

// Setup is what a subject ran on, and what came of it.
type Setup struct {
	Subject
	Engine        string   `json:"engine"`
	Version       *string  `json:"version"`
	Quant         *string  `json:"quant"`
	ModelBytes    *int64   `json:"model_bytes"`
	ContextTokens *int64   `json:"context_tokens"`
	Slots         *int64   `json:"slots"`
	GPUShare      *float64 `json:"gpu_share"`
	// Flags is the server's command line, less secrets and the home folder; nil when unknown.
	Flags []string `json:"flags"`
	// Hardware is nil for a server on another machine.
	Hardware *Hardware `json:"hardware"`
	// Verdict is the result in plain words.
	Verdict *sample.Note `json:"verdict"`
	// Error says why it could not be measured, or not to the end.
	Error *string `json:"error"`
	// Command is the line that llmtop started, less secrets and the home folder.
	Command string `json:"command,omitempty"`
	// Hidden lets the command's hidden values be compared; nil if it has none.
	Hidden *Hidden `json:"hidden,omitempty"`
	// LogTail is the last that it printed before it failed.
	LogTail []string `json:"log_tail,omitempty"`
	// WarmUp is set by a load test, so that its totals can be held against the server's counters.
	WarmUp *WarmUp `json:"warm_up,omitempty"`
	// OutputHash stands for the tokens that a command says it generated.
	OutputHash string `json:"output_hash,omitempty"`
}

// Hidden has a keyed hash of each hidden value of a command line. The key never leaves its
// state folder, so a shared run tells nothing of the values.
type Hidden struct {
	// KeyID is the same in runs whose hashes can be compared.
	KeyID  string        `json:"key_id"`
	Values []HiddenValue `json:"values"`
}

// HiddenValue stands for the hidden values of one flag or variable.
type HiddenValue struct {
	Name string `json:"name"`
	Hash string `json:"hash"`
}

// Hardware is the machine that a server ran on.
type Hardware struct {
	OS          string       `json:"os"`
	Arch        string       `json:"arch"`
	CPU         *string      `json:"cpu"`
	Cores       int          `json:"cores"`
	MemoryBytes *int64       `json:"memory_bytes"`
	GPUs        List[string] `json:"gpus"`
}

// Step is one load, kept up for some requests.
type Step struct {
	Subject
	// Name tells apart steps that are not points of a grid, as "cold" or "coding".
	Name string `json:"name,omitempty"`
	// Concurrency, PromptTokens and GenTokens are what was asked for.
	// PromptTokens is nil where the prompts were given, not made to a length.
	Concurrency  int64  `json:"concurrency"`
	PromptTokens *int64 `json:"prompt_tokens"`
	GenTokens    int64  `json:"gen_tokens"`
	// Rate is set for a step whose requests arrive by the clock. Its Concurrency is 0.
	Rate float64 `json:"rate_per_s,omitempty"`
	// Turn counts from 1, in a step that holds one turn of several conversations.
	Turn int64 `json:"turn,omitempty"`
	// Skipped says why nothing was sent.
	Skipped *string `json:"skipped"`
	// WallMs is the sum over the Rounds, where there are any.
	WallMs *float64 `json:"wall_ms"`
	// Rounds has an entry for each time that a flag sweep came back to this step.
	Rounds   []Round       `json:"rounds,omitempty"`
	Requests List[Request] `json:"requests"`
	Summary  Summary       `json:"summary"`
	// Series is the server as the monitor saw it during the step.
	Series List[Point]       `json:"series"`
	Notes  List[sample.Note] `json:"notes"`
}

// Request is one streamed request. Its figures are by the client's clock, but
// for LoadMs, Server and, where the server times its prompts, PromptTokS.
type Request struct {
	Started time.Time `json:"started"`
	// Round is the Number of the step's Round that sent it.
	Round int `json:"round,omitempty"`
	// Turn is its place in a conversation of the agent preset.
	Turn    int64    `json:"turn,omitempty"`
	LoadMs  *float64 `json:"load_ms"`
	TTFTMs  *float64 `json:"ttft_ms"`
	TotalMs *float64 `json:"total_ms"`
	// PromptTokens includes CachedTokens.
	PromptTokens *int64 `json:"prompt_tokens"`
	CachedTokens *int64 `json:"cached_tokens"`
	GenTokens    *int64 `json:"gen_tokens"`
	// DecodeTokS is the tokens after the first, over the time from first to last.
	DecodeTokS *float64 `json:"decode_tok_s"`
	PromptTokS *float64 `json:"prompt_tok_s"`
	// TPOTMs is the mean time between tokens.
	TPOTMs *float64 `json:"tpot_ms"`
	// Buffered is set where the reply arrived in a way that the client could not
	// time. DecodeTokS and TPOTMs are then the server's own, or nil.
	Buffered bool    `json:"buffered,omitempty"`
	Server   Timings `json:"server"`
	// Finish is "length" or "stop", or another reason in the server's words.
	Finish *string `json:"finish"`
	Error  *string `json:"error"`
	// Reply is the start of the answer to one of llmtop's own prompts.
	Reply string `json:"reply,omitempty"`
}

// Timings are a server's own account of a request.
type Timings struct {
	PromptMs   *float64 `json:"prompt_ms"`
	DecodeMs   *float64 `json:"decode_ms"`
	DecodeTokS *float64 `json:"decode_tok_s"`
}

// Point is one of the monitor's readings of a server.
type Point struct {
	Time       time.Time `json:"time"`
	DecodeTokS *float64  `json:"decode_tok_s"`
	PromptTokS *float64  `json:"prompt_tok_s"`
	KVUsed     *float64  `json:"kv_cache_used"`
	SlotsBusy  *int64    `json:"slots_busy"`
	Queued     *int64    `json:"queued"`
	CPUPercent *float64  `json:"cpu_percent"`
	// OtherCPUPercent is what all else on the machine used, of one core.
	OtherCPUPercent *float64 `json:"other_cpu_percent"`
	MemoryBytes     *int64   `json:"memory_bytes"`
	GPUMemoryBytes  *int64   `json:"gpu_memory_bytes"`
	// CeilingTokS is one stream's limit.
	CeilingTokS *float64 `json:"ceiling_tok_s"`
}

// Summary is derived from a step's requests and series. Failed requests are
// counted in Requests and Failed, and nowhere else.
type Summary struct {
	Requests int64 `json:"requests"`
	Failed   int64 `json:"failed"`
	// Stopped replies ended by themselves, and Cut ones at their cap.
	Stopped int64 `json:"stopped"`
	Cut     int64 `json:"cut"`
	// PromptTokens, CachedTokens and GenTokens are totals.
	PromptTokens *int64 `json:"prompt_tokens"`
	CachedTokens *int64 `json:"cached_tokens"`
	GenTokens    *int64 `json:"gen_tokens"`
	// CachedShare is CachedTokens as a fraction of PromptTokens.
	CachedShare        *float64  `json:"cached_share"`
	ThroughputTokS     *float64  `json:"throughput_tok_s"`
	ThroughputInterval *Interval `json:"throughput_interval,omitempty"`
	DecodeTokS         Stats     `json:"decode_tok_s"`
	PromptTokS         Stats     `json:"prompt_tok_s"`
	TTFTMs             Stats     `json:"ttft_ms"`
	TPOTMs             Stats     `json:"tpot_ms"`
	TotalMs            Stats     `json:"total_ms"`

	// RoughIntervals is set where each user sent one request, so that the intervals are estimates.
	RoughIntervals bool `json:"rough_intervals,omitempty"`

	PeakMemoryBytes    *int64 `json:"peak_memory_bytes"`
	PeakGPUMemoryBytes *int64 `json:"peak_gpu_memory_bytes"`
	// CPUPercent and OtherCPUPercent are means, of one core.
	CPUPercent      *float64 `json:"cpu_percent"`
	OtherCPUPercent *float64 `json:"other_cpu_percent"`
	CeilingTokS     *float64 `json:"ceiling_tok_s"`
	// CeilingUsed is a stream's mean speed as a fraction of CeilingTokS.
	CeilingUsed *float64 `json:"ceiling_used"`
}

// Stats describes one figure over a step's requests, by nearest rank.
type Stats struct {
	Mean *float64 `json:"mean"`
	P50  *float64 `json:"p50"`
	P90  *float64 `json:"p90"`
	P99  *float64 `json:"p99"`
	// An interval is nil where there are too few requests for one.
	MeanInterval *Interval `json:"mean_interval,omitempty"`
	P50Interval  *Interval `json:"p50_interval,omitempty"`
	P90Interval  *Interval `json:"p90_interval,omitempty"`
	P99Interval  *Interval `json:"p99_interval,omitempty"`
}

// Rank is a subject's place among those that it competes with.
type Rank struct {
	Subject
	// Rank counts from 1. It and Score are nil for a subject with no figures.
	Rank  *int64   `json:"rank"`
	Score *float64 `json:"score"`
	// One setting is shown to be better than another when their intervals do not overlap.
	ScoreInterval *Interval `json:"score_interval,omitempty"`
	// Rounds counts the rounds of a flag sweep that Score rests on.
	Rounds          int      `json:"rounds,omitempty"`
	DecodeTokS      *float64 `json:"decode_tok_s"`
	PromptTokS      *float64 `json:"prompt_tok_s"`
	TTFTMs          *float64 `json:"ttft_ms"`
	LoadMs          *float64 `json:"load_ms"`
	ModelBytes      *int64   `json:"model_bytes"`
	PeakMemoryBytes *int64   `json:"peak_memory_bytes"`
	GPUShare        *float64 `json:"gpu_share"`
	// ThroughputTokS is the peak, in a ranking of settings.
	ThroughputTokS *float64 `json:"throughput_tok_s,omitempty"`
}

// Interval is the range in which a figure would most likely fall if it were measured at length.
type Interval struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

// Round is one measurement of a step, on a server or program started for it.
type Round struct {
	// Number counts from 1. The settings' rounds of one number ran one after the other.
	Number          int      `json:"round"`
	WallMs          *float64 `json:"wall_ms"`
	OtherCPUPercent *float64 `json:"other_cpu_percent"`
}

// Setup returns a subject's set-up, or nil.
func (r *Run) Setup(s Subject) *Setup {
	i := slices.IndexFunc(r.Setups, func(have Setup) bool { return have.Subject == s })
	if i >= 0 {
		return &r.Setups[i]
	}
	return nil
}

// Outline is a copy of the run without its requests and series, for lists and progress.
func (r Run) Outline() Run {
	r.Setups, r.Steps, r.Ranking = slices.Clone(r.Setups), slices.Clone(r.Steps), slices.Clone(r.Ranking)
	r.Events, r.Limitations = slices.Clone(r.Events), slices.Clone(r.Limitations)
	r.Objectives = slices.Clone(r.Objectives)
	for i := range r.Steps {
		r.Steps[i].Requests, r.Steps[i].Series = nil, nil
	}
	return r
}
