package sample

import "time"

// Found says what a server is and where. It is sent again when that changes.
type Found struct {
	Name string `json:"name"`
	// URL is empty for a server that cannot be reached.
	URL    string `json:"url,omitempty"`
	Engine string `json:"engine,omitempty"`
	// Container is the container's name, Unit the systemd unit's.
	Container string `json:"container,omitempty"`
	Unit      string `json:"unit,omitempty"`
	// Local is set when the server shares this host's hardware.
	Local bool `json:"local,omitempty"`
	// Instance differs for each run of the server; empty when unknown.
	Instance string `json:"instance,omitempty"`
	Notes    []Note `json:"notes,omitempty"`
}

// Gone says that a server is no longer watched; with no server named, the whole host.
type Gone struct{}

// Health is how a server answered.
type Health string

// The ways that a server or one of its models can be.
const (
	Ready        Health = "ready"
	Loading      Health = "loading"
	Sleeping     Health = "sleeping"
	Unauthorized Health = "unauthorized"
	Down         Health = "down"
)

// Status is a server's answer to the questions that never disturb it.
type Status struct {
	Health Health `json:"health"`
	// Problem names the cause when Health is Down or Unauthorized.
	Problem string  `json:"problem,omitempty"`
	Version string  `json:"version,omitempty"`
	Models  []Model `json:"models,omitempty"`
	// Several is set for a server that loads and unloads models as it runs.
	Several bool `json:"several,omitempty"`
}

// Model is a model that a server holds or is loading.
type Model struct {
	Name string `json:"name"`
	// Health is Down for a model that is listed although its runner has gone.
	Health Health `json:"health"`
	Quant  string `json:"quant,omitempty"`
	// File is the weights' path as the server sees it. It is never recorded.
	File string `json:"-"`
	// Port is where the model's own process listens, on a server with several.
	Port        int    `json:"port,omitempty"`
	Params      *int64 `json:"params,omitempty"`
	WeightBytes *int64 `json:"weight_bytes,omitempty"`
	// LoadedBytes and VRAMBytes are the server's own account of the loaded model.
	LoadedBytes *int64 `json:"loaded_bytes,omitempty"`
	VRAMBytes   *int64 `json:"vram_bytes,omitempty"`
	// Context is the most tokens that one request can hold.
	Context *int64    `json:"context,omitempty"`
	Slots   *int64    `json:"slots,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	// Settings is known where the command line that runs the model is.
	Settings *Settings `json:"settings,omitempty"`
	// LoggedFlags are its runner's by the server's log, where Settings has none. They are never recorded.
	LoggedFlags []string `json:"-"`
	// Metered says that Activity samples will follow for this model.
	Metered bool   `json:"metered,omitempty"`
	Notes   []Note `json:"notes,omitempty"`
}

// Settings are the flags that decide a model's memory and speed; nil where not given.
type Settings struct {
	// Flags is the command line less its program, secrets and home folder.
	Flags       []string `json:"flags,omitempty"`
	Context     *int64   `json:"context,omitempty"`
	Parallel    *int64   `json:"parallel,omitempty"`
	GPULayers   *int64   `json:"gpu_layers,omitempty"`
	CacheRAMMiB *int64   `json:"cache_ram_mib,omitempty"`
	CacheTypeK  string   `json:"cache_type_k,omitempty"`
	CacheTypeV  string   `json:"cache_type_v,omitempty"`
	SplitMode   string   `json:"split_mode,omitempty"`
	NoMmap      bool     `json:"no_mmap,omitempty"`
	Mlock       bool     `json:"mlock,omitempty"`
	// SharedPool is set when all slots draw on one context.
	SharedPool bool `json:"shared_pool,omitempty"`
	// PoolTokens is that context's size. Where it is nil, the flags do not tell, and a slot's context is the best guess.
	PoolTokens *int64 `json:"pool_tokens,omitempty"`
	// LoadMode is the value of the flag that new builds have for NoMmap and Mlock.
	LoadMode string `json:"load_mode,omitempty"`
	// CPUExperts is set when experts or other tensors are placed by name.
	CPUExperts  bool `json:"cpu_experts,omitempty"`
	Speculative bool `json:"speculative,omitempty"`

	Layout Layout `json:"layout,omitzero"`
}

// Usage is what a server's processes take from the host.
type Usage struct {
	// CPU is cumulative, and falls when a child exits.
	CPU time.Duration `json:"cpu"`
	// CPUWait is cumulative too: the time that its main threads were ready to run, and got no core.
	CPUWait time.Duration `json:"cpu_wait,omitempty"`
	// Resident is its processes' resident memory, where Memory is a container's and so can leave out a mapped file.
	Resident int64 `json:"resident,omitempty"`
	// Memory is resident memory; in a container, what docker stats shows.
	Memory int64 `json:"memory"`
	// Anonymous memory is what kills; Mapped memory can be dropped and read again.
	Anonymous *int64 `json:"anonymous,omitempty"`
	Mapped    *int64 `json:"mapped,omitempty"`
	Swap      *int64 `json:"swap,omitempty"`
	// MajorFaults is cumulative.
	MajorFaults *int64 `json:"major_faults,omitempty"`
	// Reread is cumulative: bytes of page cache that were dropped and then needed again.
	Reread *int64 `json:"reread,omitempty"`
	Limit  *Limit `json:"limit,omitempty"`
	// High is the limit past which it is slowed down and not killed. Throttles counts the times that it was.
	High      *Limit `json:"high,omitempty"`
	Throttles int64  `json:"throttles,omitempty"`
	// Stalled is cumulative: how long all its running processes waited for memory.
	Stalled *time.Duration `json:"stalled,omitempty"`
}

// Limit is the memory limit that a server runs under.
type Limit struct {
	Bytes int64 `json:"bytes"`
	// Of is "container", "unit" or "cgroup".
	Of string `json:"of"`
	// Cgroup is the group that sets it, which can hold more than the server. Only a Subject's limits have it.
	Cgroup string `json:"cgroup,omitempty"`
	// SetBy is nil where Docker or the system's systemd sets it on the server's own container or unit.
	SetBy *Manager `json:"set_by,omitempty"`
	// Anonymous is what counts toward the limit, other processes' share included.
	Anonymous int64 `json:"anonymous"`
	// SwapFree is how much more could go to swap before a kill.
	SwapFree int64 `json:"swap_free,omitempty"`
}

// Manager is the tool with which a limit is changed.
type Manager struct {
	Runtime  string `json:"runtime,omitempty"`
	Unit     string `json:"unit,omitempty"`
	UserUnit bool   `json:"user_unit,omitempty"`
}
