package sample

// Note says why a figure is missing or uncertain, and how to do better.
type Note struct {
	Code    NoteCode `json:"code"`
	Message string   `json:"message"`
}

// NoteCode is what a note is about. Programs read the code, and people the message.
type NoteCode string

// Why a server's activity is not wholly known.
const (
	NoteNoActivity          NoteCode = "no_activity"
	NoteNoMetrics           NoteCode = "no_metrics"
	NoteLeftAlone           NoteCode = "left_alone"
	NoteNoSlots             NoteCode = "no_slots"
	NoteNoRunner            NoteCode = "no_runner"
	NoteSharedRunner        NoteCode = "shared_runner"
	NoteNoPort              NoteCode = "no_port"
	NoteNoDaemon            NoteCode = "no_daemon"
	NoteNeedsKey            NoteCode = "needs_key"
	NoteBackendUnread       NoteCode = "backend_unread"
	NoteBlocked             NoteCode = "blocked"
	NotePromptIncludesCache NoteCode = "prompt_includes_cache"
)

// Notes on the ceiling and on memory.
const (
	NoteNoCeiling     NoteCode = "no_ceiling"
	NoteNoBandwidth   NoteCode = "no_bandwidth"
	NoteNoGPUReading  NoteCode = "no_gpu_reading"
	NoteMeasuredBusy  NoteCode = "measured_busy"
	NoteWeightsOnly   NoteCode = "weights_only"
	NoteSpeculative   NoteCode = "speculative"
	NoteMemoryGrowing NoteCode = "memory_growing"
)

// Verdicts: what limits a server.
const (
	NoteBandwidthBound  NoteCode = "bandwidth_bound"
	NoteContextFull     NoteCode = "context_full"
	NoteCPUSpill        NoteCode = "cpu_spill"
	NoteGPUShared       NoteCode = "gpu_shared"
	NoteMemoryThrottled NoteCode = "memory_throttled"
	NoteMemoryPressure  NoteCode = "memory_pressure"
	NoteQueueing        NoteCode = "queueing"
	NoteReloading       NoteCode = "reloading"
	NoteThrashing       NoteCode = "thrashing"
	NoteThrottled       NoteCode = "throttled"
)
