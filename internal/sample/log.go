package sample

// Log is what a server's log told of its work since the last such sample: figures only, never text of a request.
type Log struct {
	// Lost says that lines before these were skipped, as in a flood or a rotation.
	Lost bool `json:"lost,omitempty"`
	// Old marks lines that were written before llmtop began. They tell what is
	// loaded and what is under way, and count for nothing.
	Old   bool      `json:"old,omitempty"`
	Facts []LogFact `json:"facts,omitempty"`
}

// LogFact is one line. Its keys are short, as a history holds several for each request.
type LogFact struct {
	Kind LogKind `json:"k"`
	// AgoMs is how long before the sample's time the line was written. Where
	// Vague is set, it can have been written at any time since the last sample.
	AgoMs int64 `json:"a,omitempty"`
	Vague bool  `json:"v,omitempty"`
	// Port is that of the worker that wrote the line, where a log has several and says so.
	Port int   `json:"p,omitempty"`
	Slot int64 `json:"s,omitempty"`
	// Task is the server's id for the request.
	Task int64 `json:"t,omitempty"`
	// The kind says what these hold.
	Tokens int64   `json:"n,omitempty"`
	Limit  int64   `json:"l,omitempty"`
	Ms     float64 `json:"ms,omitempty"`
	Share  float64 `json:"f,omitempty"`
	Kept   float64 `json:"kept,omitempty"`
	Status int     `json:"status,omitempty"`
	Name   string  `json:"name,omitempty"`
	Buffer *Buffer `json:"buffer,omitempty"`
}

// LogKind is what a line tells.
type LogKind string

// The life of a request, in order.
const (
	// LogCut is a prompt of Tokens that was cut to Limit before it reached a slot. It names no task.
	LogCut LogKind = "cut"
	// LogMatched is the choice of a slot that holds Share of the new prompt,
	// which is Kept of all that the slot holds.
	LogMatched LogKind = "matched"
	// LogUnmatched is the choice of the slot that was unused longest. It holds Tokens, where the line tells.
	LogUnmatched LogKind = "unmatched"
	// LogBegan is a request taking its slot.
	LogBegan LogKind = "began"
	// LogPrompt is a whole prompt's length in Tokens, for a context of Limit.
	LogPrompt LogKind = "prompt"
	// LogCached is the Tokens of the prompt that are in the slot as a batch begins. The first gives the cached ones.
	LogCached LogKind = "cached"
	// LogNoResume says that the model cannot go on from the part that matched, so all is computed again.
	LogNoResume LogKind = "no_resume"
	// LogProgress is Tokens computed in Ms, which with the cached ones are Share of the prompt.
	LogProgress LogKind = "progress"
	// LogDecoded is Tokens generated so far, in Ms.
	LogDecoded LogKind = "decoded"
	// LogShifted is Tokens thrown out of a full context, to go on generating.
	LogShifted LogKind = "shifted"
	// LogPromptTimed and LogDecodeTimed are a finished request's computed and generated Tokens, in Ms.
	LogPromptTimed LogKind = "prompt_timed"
	LogDecodeTimed LogKind = "decode_timed"
	// LogDrafted is Tokens accepted of Limit drafted ones.
	LogDrafted LogKind = "drafted"
	// LogRefused is a prompt of Tokens that did not fit a context of Limit.
	LogRefused LogKind = "refused"
	// LogFailed is any other error that ended a request, and LogCancelled its caller's leaving.
	LogFailed    LogKind = "failed"
	LogCancelled LogKind = "cancelled"
	// LogReleased is a request leaving its slot, which holds Tokens. Status is 1 if it was truncated.
	LogReleased LogKind = "released"
	// LogWithdrawn is a caller leaving before its request had a slot. It names no task: the next LogAnswered that failed is its end.
	LogWithdrawn LogKind = "withdrawn"
	// LogAnswered is the end of an HTTP request that generates, and LogEmbedded of one
	// that does not: with that Status, Ms after it arrived.
	LogAnswered LogKind = "answered"
	LogEmbedded LogKind = "embedded"
)

// The life of a model.
const (
	// LogLoading is the start of a load, by the worker at Port where there is one.
	LogLoading LogKind = "loading"
	// LogBuffer is memory that the load took.
	LogBuffer LogKind = "buffer"
	// LogLoaded is its end, Ms after its start where the line tells.
	LogLoaded LogKind = "loaded"
	// LogNamed is the Name of a model that the server has just looked up, most often the one that it loaded last.
	LogNamed LogKind = "named"
)

// Buffer is memory that a model took on one device.
type Buffer struct {
	// Device is the back end's name for it, such as CUDA0, Vulkan1, CPU_Mapped or CUDA_Host.
	Device string    `json:"device"`
	Use    BufferUse `json:"use"`
	Bytes  int64     `json:"bytes"`
}

// BufferUse is what a buffer holds.
type BufferUse string

// The uses of a buffer.
const (
	BufferWeights BufferUse = "weights"
	BufferKV      BufferUse = "kv"
	// BufferState is the state of recurrent layers.
	BufferState   BufferUse = "state"
	BufferCompute BufferUse = "compute"
	BufferOutput  BufferUse = "output"
)

// NoteNoLog says how to give llmtop a log that it could not read.
const NoteNoLog NoteCode = "no_log"
