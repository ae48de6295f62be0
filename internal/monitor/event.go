package monitor

import (
	"time"

	"llmtop/internal/monitor/deaths"
	"llmtop/internal/sample"
)

// Kind is what an event tells of.
type Kind string

// The kinds of event.
const (
	OOMKill       Kind = "oom_kill"
	GPUOOM        Kind = "gpu_oom"
	Crash         Kind = "crash"
	Restart       Kind = "restart"
	MemoryWarning Kind = "memory_warning"
	WentUp        Kind = "up"
	WentDown      Kind = "down"
	ModelLoaded   Kind = "model_loaded"
	ModelUnloaded Kind = "model_unloaded"
	Slow          Kind = "slow"
	CacheMiss     Kind = "cache_miss"
	Truncated     Kind = "truncated"
	Refused       Kind = "refused"
	OffGPU        Kind = "off_gpu"

	// Only a history can tell of these two. A Gap is a span in which nothing was recorded.
	Reboot Kind = "reboot"
	Gap    Kind = "gap"
)

// Confidence is how sure an event is.
type Confidence string

// The degrees of confidence.
const (
	Certain Confidence = "certain"
	Likely  Confidence = "likely"
)

// Event is something that happened to a server or a host.
type Event struct {
	// ID is the same when an event comes again with more known of it.
	ID string `json:"id"`
	// Was is set when the event comes again, to the kind that it last had.
	Was *Kind `json:"was"`
	// Count is how many repeats the event stands for; zero means one.
	Count int `json:"count,omitempty"`
	// Repeats is how many of those are new since it was last told.
	Repeats  int       `json:"-"`
	Time     time.Time `json:"time"`
	Kind     Kind      `json:"kind"`
	Host     string    `json:"host"`
	ServerID *string   `json:"server_id"`
	// Server is the server's name. A death has one even where ServerID is not known.
	Server     *string    `json:"server"`
	Model      *string    `json:"model"`
	Confidence Confidence `json:"confidence"`
	// Message is a whole sentence, and Summary the same less the name of the server or host in front.
	Message  string   `json:"message"`
	Summary  string   `json:"summary"`
	Evidence []string `json:"evidence"`
	// Advice is all of AdviceSteps in one text.
	Advice      *string     `json:"advice"`
	AdviceSteps []string    `json:"advice_steps"`
	PostMortem  *PostMortem `json:"post_mortem"`
	// Miss is set for a cache_miss.
	Miss *Miss `json:"miss,omitempty"`
	// SecondsLeft is a memory warning's estimate of the time until a kill.
	SecondsLeft *float64 `json:"seconds_left"`
}

// IsDeath reports whether the event tells of a process that died.
func (e *Event) IsDeath() bool { return e.Kind == OOMKill || e.Kind == GPUOOM || e.Kind == Crash }

// RestartedAgain reports whether the event comes again for another restart, and not only in better words.
func (e *Event) RestartedAgain() bool { return e.Kind == Restart && e.Count > 1 && e.Repeats > 0 }

// MoveTo gives the event the name that its machine has on another.
func (e *Event) MoveTo(host string) {
	e.Host = host
	if e.ServerID != nil {
		e.ServerID = new(sample.ParseServerID(*e.ServerID).On(host).String())
	}
}

// Steps is the advice, one step an item. The first format of runs stored it as a single text.
func (e *Event) Steps() []string {
	if len(e.AdviceSteps) == 0 && e.Advice != nil {
		return []string{*e.Advice}
	}
	return e.AdviceSteps
}

// PostMortem is what is known of a death.
type PostMortem struct {
	// Earliest is set where only a count or a flag tells of it: it happened between then and the event's time.
	Earliest *time.Time `json:"earliest"`
	// Past is set for a death from before llmtop began, which it found by its traces.
	Past  bool         `json:"past"`
	Cause deaths.Cause `json:"cause"`
	// Victim names the process that died in words, and the next four in parts.
	Victim   string      `json:"victim"`
	Role     deaths.Role `json:"role"`
	Process  *string     `json:"process"`
	PID      *int        `json:"pid"`
	ExitCode *int        `json:"exit_code"`
	// UnitStopped is set when systemd stopped the whole unit because one of its processes was killed.
	UnitStopped bool    `json:"unit_stopped"`
	Container   *string `json:"container"`
	Unit        *string `json:"unit"`
	// LimitBytes is the limit that the server ran under. Only Cause says whether it died of it.
	LimitBytes *int64 `json:"limit_bytes"`
	// Memory covers the last minute, oldest first.
	Memory        []MemoryPoint `json:"memory"`
	State         *State        `json:"state"`
	ContextTokens *int64        `json:"context_tokens"`
	SlotsBusy     *int64        `json:"slots_busy"`
	SlotsTotal    *int64        `json:"slots_total"`
	Restarts      *int64        `json:"restarts"`
	Flags         []string      `json:"flags"`
	KernelLines   []string      `json:"kernel_lines"`
	LogTail       []string      `json:"log_tail"`
}

// MemoryPoint is a server's memory at one moment.
type MemoryPoint struct {
	Time           time.Time `json:"time"`
	Bytes          int64     `json:"bytes"`
	AnonymousBytes *int64    `json:"anonymous_bytes"`
}
