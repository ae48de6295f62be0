package sample

import "time"

// Witness is a source of accounts, and the kind of thing that it says.
type Witness string

// What the kernel and the other killers log.
const (
	KernelLog Witness = "kernel"
	// KernelGroup is the kernel's word that it kills the rest of its victim's cgroup too.
	KernelGroup Witness = "kernel_group"
	Oomd        Witness = "systemd-oomd"
	Earlyoom    Witness = "earlyoom"
	// The PID of Segfault and BadInstruction is a thread's, unless that was known to belong to a server's process.
	Segfault       Witness = "segfault"
	BadInstruction Witness = "bad_instruction"
	// GPUFault is an error or a reset that a GPU's driver logs, and GPUNoMemory its failure to allocate.
	GPUFault    Witness = "gpu_fault"
	GPUNoMemory Witness = "gpu_no_memory"
)

// What cgroups and the process table show, to any user.
const (
	// CgroupCount is one kill counted in a cgroup, and in none of the groups below it that still exist.
	CgroupCount Witness = "cgroup"
	// HostCount is one kill that the machine counted, and no cgroup that still exists.
	HostCount Witness = "vmstat"
	// CgroupNotice is one kill that a server's own cgroup reported as it happened.
	CgroupNotice Witness = "cgroup_notice"
	// CgroupChanged is a report of a change in such a cgroup, which had gone before it could be read.
	CgroupChanged Witness = "cgroup_changed"
	// LimitHit says that a cgroup, or one below it that has gone, ran out of memory at its limit.
	LimitHit   Witness = "limit_hit"
	ProcessEnd Witness = "process_end"
)

// What a container's daemon says.
const (
	// ContainerOOM is an oom event. One kill can give several.
	ContainerOOM Witness = "container_oom"
	// ContainerState is the OOMKilled flag, which stays up from any kill in a run.
	ContainerState Witness = "container_state"
	ContainerExit  Witness = "container_exit"
	// ContainerStop is a request to end it.
	ContainerStop  Witness = "container_stop"
	ContainerStart Witness = "container_start"
)

// What systemd says of a unit.
const (
	// UnitOOM and UnitOomd say that the kernel or systemd-oomd killed in it.
	UnitOOM  Witness = "unit_oom"
	UnitOomd Witness = "unit_oomd"
	// UnitFailed says that it ended with the result oom-kill.
	UnitFailed Witness = "unit_failed"
	// UnitExit is the end of its main process, and UnitStop a request for that.
	UnitExit  Witness = "unit_exit"
	UnitStop  Witness = "unit_stop"
	UnitStart Witness = "unit_start"
	// UnitRestarted says that it last ended by itself and was started again, with no word of why.
	UnitRestarted Witness = "unit_restarted"
)

// What a server's log says.
const (
	// GPULog is a line about GPU memory, and WorkerLog one about a worker's end.
	GPULog    Witness = "gpu_log"
	WorkerLog Witness = "worker_log"
)

// Account is one thing that one source said. What it does not tell is zero.
type Account struct {
	By Witness `json:"by"`
	// Ref is the same whenever the source tells of this again, to any llmtop.
	Ref string `json:"ref,omitempty"`
	// At is when it happened. A source that cannot tell sets Since too: it happened between them.
	At    time.Time `json:"at"`
	Since time.Time `json:"since,omitzero"`
	// Stamp is the time by the kernel log's own clock, which drifts, and stops while the machine sleeps.
	Stamp time.Time `json:"stamp,omitzero"`
	// Past is set for what was there before llmtop began.
	Past bool `json:"past,omitempty"`

	// Subject is the id of the one whose log, process or cgroup this came from.
	Subject int `json:"subject,omitempty"`
	// Cgroup is where it happened. ContainerID and Unit are as the source or that path names them.
	Cgroup      string `json:"cgroup,omitempty"`
	ContainerID string `json:"container_id,omitempty"`
	Unit        string `json:"unit,omitempty"`
	// CountedIn is the group that would now hold the count of an ended process's kill; empty for the machine.
	CountedIn string `json:"counted_in,omitempty"`

	PID     int    `json:"pid,omitempty"`
	Process string `json:"process,omitempty"`
	// Engine is the one that the process or the unit is named after.
	Engine string `json:"engine,omitempty"`
	// Worker is set when the source speaks of a child of the server.
	Worker bool `json:"worker,omitempty"`
	// ExitCode is 128 and the signal's number for a process that was killed.
	ExitCode int `json:"exit_code,omitempty"`
	// Xid is the number of an NVIDIA driver's error.
	Xid int `json:"xid,omitempty"`

	// HostFull is set when the machine ran out, and AtLimit when a limit was reached.
	HostFull    bool   `json:"host_full,omitempty"`
	AtLimit     bool   `json:"at_limit,omitempty"`
	LimitCgroup string `json:"limit_cgroup,omitempty"`
	LimitBytes  int64  `json:"limit_bytes,omitempty"`
	// AllLimits is set on a count when any limit that was hit would have given a LimitHit.
	AllLimits      bool  `json:"all_limits,omitempty"`
	AnonymousBytes int64 `json:"anonymous_bytes,omitempty"`
	// Lines are the source's own words.
	Lines []string `json:"lines,omitempty"`

	// Bystander and Hint are only in the first recordings: the victim only shared the server's
	// cgroup, and the account supports another but proves no death.
	Bystander bool `json:"bystander,omitempty"`
	Hint      bool `json:"hint,omitempty"`
}
