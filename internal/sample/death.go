package sample

import "time"

// Death is what the sources said, at one moment, that may bear on a server's end. It is not
// judged: the monitor decides whose process died, whether it is news, and why it happened.
type Death struct {
	At       time.Time `json:"at"`
	Evidence []Account `json:"evidence,omitempty"`
	// Subjects are the servers that the evidence can be about.
	Subjects []Subject `json:"subjects,omitempty"`
	// Awaited is set while a slow source has yet to answer. Another Death follows when it has.
	Awaited bool `json:"awaited,omitempty"`
	// All is set when any server is of interest, and not only the subjects.
	All bool `json:"all,omitempty"`
	// SeesKernel is set when the kernel's log can be read.
	SeesKernel bool `json:"sees_kernel,omitempty"`
	// ForeignPIDs is set when that log numbers processes otherwise than llmtop does, as in a container.
	ForeignPIDs bool `json:"foreign_pids,omitempty"`

	// The rest is only in the first recordings, whose collector had already tied the accounts to the sample's Server.
	Past      bool      `json:"past,omitempty"`
	Accounts  []Account `json:"accounts,omitempty"`
	Engine    string    `json:"engine,omitempty"`
	Container string    `json:"container,omitempty"`
	Unit      string    `json:"unit,omitempty"`
	Removed   bool      `json:"removed,omitempty"`
	Limit     *Limit    `json:"limit,omitempty"`
	Restarts  *int64    `json:"restarts,omitempty"`
	Model     string    `json:"model,omitempty"`
	Settings  *Settings `json:"settings,omitempty"`
	Loading   bool      `json:"loading,omitempty"`
	Loads     []Load    `json:"loads,omitempty"`
	Log       []LogLine `json:"log,omitempty"`
}

// Subject is one run of a server, or a container, unit or log that a server was in.
type Subject struct {
	// ID is unique from one Start to the next. Key is the server's in samples, or empty.
	ID     int    `json:"id"`
	Key    string `json:"key,omitempty"`
	Engine string `json:"engine,omitempty"`
	// Since is when it started, or a time before that.
	Since time.Time `json:"since,omitzero"`
	// Alive is when its main process was last seen to run.
	Alive time.Time `json:"alive,omitzero"`

	Container   string `json:"container,omitempty"`
	ContainerID string `json:"container_id,omitempty"`
	// Runtime is "docker" or "podman".
	Runtime string `json:"runtime,omitempty"`
	// Removed is set when the container does not outlast its server.
	Removed bool `json:"removed,omitempty"`
	// Finished is when a container that is not running stopped.
	Finished time.Time `json:"finished,omitzero"`
	Restarts *int64    `json:"restarts,omitempty"`

	// Unit is set for a container too, where systemd runs it, as with a Quadlet.
	Unit     string `json:"unit,omitempty"`
	UserUnit bool   `json:"user_unit,omitempty"`
	// OOMPolicy is what systemd does to the unit when one of its processes is killed.
	OOMPolicy string `json:"oom_policy,omitempty"`

	Cgroup string `json:"cgroup,omitempty"`
	// Owns is set when the cgroup or container exists to run this server.
	Owns bool `json:"owns,omitempty"`
	// Counted is set when the cgroup's count of kills can be read, and Notified when the kernel reports each rise of it.
	Counted  bool `json:"counted,omitempty"`
	Notified bool `json:"notified,omitempty"`
	// KillsAll is set where the kernel kills all of the cgroup along with its victim.
	KillsAll bool `json:"kills_all,omitempty"`
	// Limit is the one that the server ran under; its Bytes, Of and Cgroup are set. High is where it was throttled.
	Limit *Limit `json:"limit,omitempty"`
	High  *Limit `json:"high,omitempty"`

	// Processes begins with the main one, and keeps those that have just ended. It is empty where they are out of sight.
	Processes []Process `json:"processes,omitempty"`
	// Several is set for a server that runs its models in child processes.
	Several bool `json:"several,omitempty"`
	// Loading is set when the server had never been ready.
	Loading  bool      `json:"loading,omitempty"`
	Model    string    `json:"model,omitempty"`
	Settings *Settings `json:"settings,omitempty"`
	Shape    *Shape    `json:"shape,omitempty"`
	// Loads and Log are the last that its log tells of, oldest first.
	Loads []Load    `json:"loads,omitempty"`
	Log   []LogLine `json:"log,omitempty"`
}

// Process is one of a server's.
type Process struct {
	PID  int    `json:"pid"`
	Name string `json:"name,omitempty"`
	// Worker is set for all but the main one.
	Worker bool `json:"worker,omitempty"`
	// Model, File and Settings are set for one that runs a model. File is never recorded.
	Model    string    `json:"model,omitempty"`
	File     string    `json:"-"`
	Settings *Settings `json:"settings,omitempty"`
	Shape    *Shape    `json:"shape,omitempty"`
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
	Shape    *Shape    `json:"shape,omitempty"`
}

// LogLine is a line of a server's log that holds no prompt and no secret.
type LogLine struct {
	At   time.Time `json:"at"`
	Text string    `json:"text"`
}
