package sample

import "time"

// GPUs is a reading of all of a host's GPUs.
type GPUs struct {
	Devices []GPU `json:"devices,omitempty"`
	// Problem names why a driver that is there gave no reading.
	Problem string `json:"problem,omitempty"`
}

// GPU is one device's reading.
type GPU struct {
	// Index is nvidia-smi's; other makers' devices follow.
	Index int    `json:"index"`
	Name  string `json:"name"`
	Maker string `json:"maker,omitempty"`
	// Device is the name that its Bandwidth is saved under.
	Device string `json:"device"`
	// Partitioned is set where MIG cuts it into slices, so that no process has all of it.
	Partitioned bool `json:"partitioned,omitempty"`
	// Unified is set where the GPU shares the CPU's memory.
	Unified     bool     `json:"unified,omitempty"`
	BusyPercent *float64 `json:"busy_percent,omitempty"`
	BusPercent  *float64 `json:"bus_percent,omitempty"`
	MemoryUsed  *int64   `json:"memory_used,omitempty"`
	MemoryTotal *int64   `json:"memory_total,omitempty"`
	// MemoryFree leaves out what the driver keeps for itself.
	MemoryFree   *int64   `json:"memory_free,omitempty"`
	PowerWatts   *float64 `json:"power_watts,omitempty"`
	TemperatureC *float64 `json:"temperature_c,omitempty"`
	// Throttled is "power", "thermal" or "hardware" while the clocks are held down.
	Throttled    string       `json:"throttled,omitempty"`
	DatasheetGBs *float64     `json:"datasheet_gbs,omitempty"`
	Processes    []GPUProcess `json:"processes,omitempty"`
}

// The makers of GPUs.
const (
	NVIDIA = "nvidia"
	AMD    = "amd"
	Apple  = "apple"
)

// GPUProcess is a process that holds memory on a GPU.
type GPUProcess struct {
	PID   int    `json:"pid"`
	Bytes *int64 `json:"bytes,omitempty"`
	// Graphics is set for one that is not known to compute, such as a desktop.
	Graphics bool `json:"graphics,omitempty"`
	// Hidden is set where llmtop cannot see a process of that PID, as from inside a container.
	Hidden bool `json:"hidden,omitempty"`
	// Server is the watched server that it belongs to, if any, and Model the one
	// that it runs, where the server has several.
	Server string `json:"server,omitempty"`
	Model  string `json:"model,omitempty"`
}

// CPUDevice is the Device of the host's RAM.
const CPUDevice = "cpu"

// Where a Bandwidth comes from.
const (
	Measured  = "measured"
	Datasheet = "datasheet"
	FromFlag  = "flag"
)

// Bandwidth is how fast a device reads its memory.
type Bandwidth struct {
	// Device is CPUDevice or a GPU's Device; empty for a flag, which covers all.
	Device string    `json:"device,omitempty"`
	GBs    float64   `json:"gbs"`
	Source string    `json:"source"`
	At     time.Time `json:"at,omitzero"`
	// Busy is set where other work was on the device, so that the figure is too low.
	Busy bool `json:"busy,omitempty"`
}
