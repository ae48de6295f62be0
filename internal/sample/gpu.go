package sample

import "time"

// GPUs is a reading of all of a host's GPUs.
type GPUs struct {
	Devices []GPU `json:"devices,omitempty"`
	// Problem names why a driver that is there gave no reading.
	Problem string `json:"problem,omitempty"`
}

// GPU is one device's reading. A device can be listed with no figures at all.
type GPU struct {
	// Index is nvidia-smi's; other drivers' devices follow.
	Index int    `json:"index"`
	Name  string `json:"name"`
	Maker string `json:"maker,omitempty"`
	// Driver is the kernel's, such as "amdgpu". It is empty for NVIDIA's own, and on a Mac.
	Driver string `json:"driver,omitempty"`
	// Device is the name that its Bandwidth is saved under.
	Device string `json:"device"`
	// PCI is its address, such as "0000:03:00.0".
	PCI string `json:"pci,omitempty"`
	// RenderNode is the N of /dev/dri/renderDN.
	RenderNode int `json:"render_node,omitempty"`
	// Partitioned is set where MIG cuts it into slices, so that no process has all of it.
	Partitioned bool `json:"partitioned,omitempty"`
	// Unified is set where the GPU shares the CPU's memory.
	Unified bool `json:"unified,omitempty"`
	// Resting is set while its sensors are left unread, so that it can power down.
	// No watched process is on it then.
	Resting bool `json:"resting,omitempty"`

	BusyPercent *float64 `json:"busy_percent,omitempty"`
	// BusyIsAwake is set where BusyPercent is the time spent awake, which is more than the time at work.
	BusyIsAwake bool     `json:"busy_is_awake,omitempty"`
	BusPercent  *float64 `json:"bus_percent,omitempty"`

	MemoryUsed  *int64 `json:"memory_used,omitempty"`
	MemoryTotal *int64 `json:"memory_total,omitempty"`
	// MemoryFree leaves out what the driver keeps for itself. On a unified GPU it
	// is only a cap: see Room.
	MemoryFree *int64 `json:"memory_free,omitempty"`
	// CarveOut is the part of a unified GPU's MemoryTotal that the firmware has set
	// aside for it. The host's RAM does not include it.
	CarveOut     int64 `json:"carve_out,omitempty"`
	CarveOutUsed int64 `json:"carve_out_used,omitempty"`

	PowerWatts      *float64 `json:"power_watts,omitempty"`
	PowerLimitWatts *float64 `json:"power_limit_watts,omitempty"`
	// PowerWithCPU is set where PowerWatts is that of the whole chip, its CPU cores too.
	PowerWithCPU bool     `json:"power_with_cpu,omitempty"`
	TemperatureC *float64 `json:"temperature_c,omitempty"`
	// Throttled is one of the reasons below while the clocks are held down.
	Throttled    string   `json:"throttled,omitempty"`
	DatasheetGBs *float64 `json:"datasheet_gbs,omitempty"`

	Processes []GPUProcess `json:"processes,omitempty"`
	// Unlisted is set where the driver never says which processes use it.
	Unlisted bool `json:"unlisted,omitempty"`
	// ClosedPIDs are watched processes that may use it without being in Processes,
	// as llmtop may not read their descriptors. ClosedServers are their servers.
	ClosedPIDs    []int    `json:"-"`
	ClosedServers []string `json:"closed_servers,omitempty"`
}

// The makers of GPUs.
const (
	NVIDIA = "nvidia"
	AMD    = "amd"
	Intel  = "intel"
	Apple  = "apple"
)

// WSLDriver is the Driver of the GPUs that Windows lends to WSL 2, which count as one.
const WSLDriver = "dxg"

// Why a GPU's clocks are held down.
const (
	ThrottledByPower    = "power"
	ThrottledByHeat     = "thermal"
	ThrottledByHardware = "hardware"
)

// Room is how much more can be put on it while the host has that much RAM
// available. It is nil where that is not known.
func (g *GPU) Room(ramAvailable int64) *int64 {
	if !g.Unified {
		return g.MemoryFree
	}
	room := max(0, g.CarveOut-g.CarveOutUsed) + max(0, ramAvailable)
	if g.MemoryFree != nil {
		room = min(room, *g.MemoryFree)
	}
	return &room
}

// MostFree is the free memory or, where the driver keeps that back, what the processes that can be seen leave.
func (g *GPU) MostFree() *int64 {
	if g.MemoryFree != nil || g.MemoryTotal == nil {
		return g.MemoryFree
	}
	free := *g.MemoryTotal
	for _, p := range g.Processes {
		if p.Bytes != nil {
			free -= *p.Bytes
		}
	}
	return new(max(0, free))
}

// InRAM is how much of the host's RAM a process takes through this GPU. That is
// no part of the process's anonymous memory.
func (g *GPU) InRAM(p GPUProcess) int64 {
	if !g.Unified || p.Bytes == nil {
		return 0
	}
	return max(0, *p.Bytes-p.CarveOutBytes)
}

// ForModels reports whether a model is known to run faster here than on the CPU:
// on a card with memory of its own, or on a chip built for it, such as Strix Halo,
// GB10 or Apple's. The small GPU in an ordinary processor is neither.
func (g *GPU) ForModels() bool {
	if g.Unified {
		return g.Maker == NVIDIA || g.Maker == Apple || g.DatasheetGBs != nil
	}
	return g.MemoryTotal != nil || g.DatasheetGBs != nil || g.UsesCUDA()
}

// UsesCUDA reports whether NVIDIA's own driver runs it.
func (g *GPU) UsesCUDA() bool { return g.Maker == NVIDIA && g.Driver == "" }

// Measurable reports whether llmtop has a kernel for it, in CUDA or in Vulkan.
func (g *GPU) Measurable() bool {
	if g.UsesCUDA() {
		return !g.Partitioned
	}
	return g.PCI != "" || g.RenderNode != 0
}

// GPUProcess is a process that holds memory on a GPU.
type GPUProcess struct {
	PID int `json:"pid"`
	// Name is its program's, where llmtop can see the process.
	Name  string `json:"name,omitempty"`
	Bytes *int64 `json:"bytes,omitempty"`
	// CarveOutBytes is the part of Bytes that lies in its GPU's CarveOut.
	CarveOutBytes int64 `json:"carve_out_bytes,omitempty"`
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
