package sample

import "time"

// Death is what was gathered at one moment about the end of a server's
// processes. It can tell of several deaths, and a later one can tell of the same
// again: the monitor joins them. The sample's Server can be one that is no
// longer watched, or empty.
type Death struct {
	// At is the time of the last account, which can be before llmtop began.
	At time.Time `json:"at"`
	// Past is set for what happened before llmtop began.
	Past     bool      `json:"past,omitempty"`
	Accounts []Account `json:"accounts,omitempty"`

	Engine    string `json:"engine,omitempty"`
	Container string `json:"container,omitempty"`
	Unit      string `json:"unit,omitempty"`
	// Removed is set when the container does not outlast its server.
	Removed bool `json:"removed,omitempty"`
	// Limit is the one that the server ran under; its Bytes and Of are set.
	Limit    *Limit `json:"limit,omitempty"`
	Restarts *int64 `json:"restarts,omitempty"`
	// Model and Settings are those of a worker that was seen to end, or else the server's own.
	Model    string    `json:"model,omitempty"`
	Settings *Settings `json:"settings,omitempty"`
	// Loading is set when the server had never been ready.
	Loading bool `json:"loading,omitempty"`
	// Loads and Log are the last that its log tells of, oldest first.
	Loads []Load    `json:"loads,omitempty"`
	Log   []LogLine `json:"log,omitempty"`
}

// Load is the loading of a model.
type Load struct {
	Began time.Time `json:"began"`
	// Done is zero for one that never was.
	Done time.Time `json:"done,omitzero"`
	// Worker is set when a child process did it. Model and Settings are then the child's.
	Worker   bool      `json:"worker,omitempty"`
	Model    string    `json:"model,omitempty"`
	Settings *Settings `json:"settings,omitempty"`
}

// LogLine is a line of a server's log that holds no prompt and no secret.
type LogLine struct {
	At   time.Time `json:"at"`
	Text string    `json:"text"`
}

// Witness is a source of accounts.
type Witness string

// The witnesses.
const (
	// KernelLog, Oomd and Earlyoom are the killers' own records.
	KernelLog Witness = "kernel"
	Oomd      Witness = "systemd-oomd"
	Earlyoom  Witness = "earlyoom"
	// CgroupCount is a rise by one of the kills counted in the server's cgroup.
	CgroupCount Witness = "cgroup"
	// HostCount is a rise of the machine's count as one of the server's processes ended.
	HostCount Witness = "vmstat"
	// ContainerOOM is a daemon's oom event. One kill can give several.
	ContainerOOM Witness = "container_oom"
	// ContainerState is a container's OOMKilled flag.
	ContainerState Witness = "container_state"
	// ContainerExit is the end of a container that nobody asked to stop.
	ContainerExit Witness = "container_exit"
	// UnitExit is the same of a systemd unit's main process.
	UnitExit Witness = "unit_exit"
	// GPULog is a log line about GPU memory, and WorkerLog one about a worker's end.
	GPULog    Witness = "gpu_log"
	WorkerLog Witness = "worker_log"
)

// TellsExit reports whether a witness gives a server's exit code, and no cause.
func (w Witness) TellsExit() bool { return w == ContainerExit || w == UnitExit }

// Failure reports whether an exit code is neither success, nor that of Ctrl-C or a plain kill.
func Failure(code int) bool { return code != 0 && code != 128+2 && code != 128+15 }

// Account is what one witness says of one death. What it does not tell is zero.
type Account struct {
	By Witness `json:"by"`
	// At is when it happened. A witness that cannot tell sets Since too: it happened between them.
	At    time.Time `json:"at"`
	Since time.Time `json:"since,omitzero"`
	// Hint marks an account that supports another, but proves no death.
	Hint bool `json:"hint,omitempty"`

	PID     int    `json:"pid,omitempty"`
	Process string `json:"process,omitempty"`
	// Worker is set when the victim was the server's child, and Bystander when it only shared its cgroup.
	Bystander bool `json:"bystander,omitempty"`
	Worker    bool `json:"worker,omitempty"`
	ExitCode  int  `json:"exit_code,omitempty"`
	// HostFull is set when the machine ran out, and LimitBytes when a limit was reached.
	HostFull       bool  `json:"host_full,omitempty"`
	LimitBytes     int64 `json:"limit_bytes,omitempty"`
	AnonymousBytes int64 `json:"anonymous_bytes,omitempty"`
	// Lines are the witness's own words.
	Lines []string `json:"lines,omitempty"`
}
