package monitor

import (
	"cmp"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// GPU is one of a host's GPUs.
type GPU struct {
	Index int    `json:"index"`
	Name  string `json:"name"`
	// Resting is set while its sensors are left unread, so that it can power down.
	Resting     bool     `json:"resting"`
	BusyPercent *float64 `json:"busy_percent"`
	// BusyEstimated is set where BusyPercent is the time spent awake, as on Intel's GPUs.
	BusyEstimated    bool     `json:"busy_estimated"`
	BusPercent       *float64 `json:"memory_bus_percent"`
	MemoryUsedBytes  *int64   `json:"memory_used_bytes"`
	MemoryTotalBytes *int64   `json:"memory_total_bytes"`
	// MemoryFreeBytes is what more can be put on it. Of shared memory, other
	// programs hold some too, so this is less than the total less what is used.
	MemoryFreeBytes *int64 `json:"memory_free_bytes"`
	// MemoryShared is set where its memory is the host's RAM. MemoryInRAMBytes is
	// then the part of MemoryUsedBytes that the host's used memory counts too.
	MemoryShared     bool     `json:"memory_shared"`
	MemoryInRAMBytes *int64   `json:"memory_in_ram_bytes"`
	PowerWatts       *float64 `json:"power_watts"`
	PowerLimitWatts  *float64 `json:"power_limit_watts"`
	// PowerIncludesCPU is set where PowerWatts is that of the whole chip.
	PowerIncludesCPU bool       `json:"power_includes_cpu"`
	TemperatureC     *float64   `json:"temperature_c"`
	Throttled        *string    `json:"throttled"`
	Bandwidth        *Bandwidth `json:"bandwidth"`
	// Measurable is set where llmtop can measure its bandwidth.
	Measurable bool `json:"measurable"`
	// ForModels is false for the small GPU in an ordinary processor, and for one of which too little is known.
	ForModels bool `json:"for_models"`
	// Processes hold its memory, the largest first. Other users' can be missing.
	Processes []GPUProcess `json:"processes"`
}

// GPUProcess is a process that holds memory on a GPU.
type GPUProcess struct {
	PID   int     `json:"pid"`
	Name  *string `json:"name"`
	Bytes *int64  `json:"bytes"`
	// ServerID is set for a process of a watched server, and Model where it runs one of several.
	ServerID *string `json:"server_id"`
	Model    *string `json:"model"`
}

func (h *host) describeGPU(g *sample.GPU) GPU {
	out := GPU{
		Index: g.Index, Name: g.Name, Resting: g.Resting,
		BusyPercent: g.BusyPercent, BusyEstimated: g.BusyIsAwake && g.BusyPercent != nil, BusPercent: g.BusPercent,
		MemoryUsedBytes: g.MemoryUsed, MemoryTotalBytes: g.MemoryTotal, MemoryFreeBytes: g.MemoryFree,
		PowerWatts: g.PowerWatts, PowerLimitWatts: g.PowerLimitWatts, PowerIncludesCPU: g.PowerWithCPU,
		TemperatureC: g.TemperatureC, Throttled: maybe.NonZero(g.Throttled),
		Bandwidth: h.bandwidth(g, true), Measurable: g.Measurable(), ForModels: g.ForModels(),
		Processes: h.describeGPUProcesses(g),
	}
	if g.Unified {
		describeSharedMemory(g, h.machine, &out)
	}
	return out
}

// describeSharedMemory bounds a unified GPU's memory by the RAM that it comes out of.
func describeSharedMemory(g *sample.GPU, machine *sample.Machine, out *GPU) {
	out.MemoryShared = true
	out.MemoryUsedBytes = cmp.Or(g.MemoryUsed, processTotal(g))
	if out.MemoryUsedBytes != nil {
		out.MemoryInRAMBytes = new(max(0, *out.MemoryUsedBytes-g.CarveOutUsed))
	}
	if machine == nil {
		out.MemoryFreeBytes = nil
		return
	}
	total := g.CarveOut + machine.MemoryTotal
	if g.MemoryTotal != nil {
		total = min(total, *g.MemoryTotal)
	}
	out.MemoryTotalBytes = &total
	out.MemoryFreeBytes = g.Room(machine.MemoryTotal - machine.MemoryUsed)
}

// processTotal is what a GPU's processes hold together, or nil if the driver leaves some out.
func processTotal(g *sample.GPU) *int64 {
	incomplete := g.Maker == sample.Apple || g.Unlisted || g.Resting || len(g.ClosedServers) > 0
	if incomplete {
		return nil
	}
	var total int64
	for _, p := range g.Processes {
		if p.Bytes == nil {
			return nil
		}
		total += *p.Bytes
	}
	return &total
}

func (h *host) describeGPUProcesses(g *sample.GPU) []GPUProcess {
	list := make([]GPUProcess, len(g.Processes))
	for i, p := range g.Processes {
		list[i] = GPUProcess{PID: p.PID, Name: maybe.NonZero(p.Name), Bytes: p.Bytes}
		if owner := h.server(p.Server); owner != nil {
			list[i].ServerID, list[i].Model = new(owner.id()), maybe.NonZero(p.Model)
		}
	}
	slices.SortStableFunc(list, func(a, b GPUProcess) int {
		return cmp.Compare(maybe.Value(b.Bytes), maybe.Value(a.Bytes))
	})
	return list
}

// gpuBytesInRAM is the RAM that a server takes through unified GPUs.
func (s *server) gpuBytesInRAM() int64 {
	var total int64
	for _, g := range s.host.gpus() {
		var own, listed int64
		for _, p := range g.Processes {
			listed += g.InRAM(p)
			if p.Server == s.key {
				own += g.InRAM(p)
			}
		}
		// Where its processes cannot be looked into, it is taken to hold what no other does.
		closed := own == 0 && slices.Contains(g.ClosedServers, s.key)
		if closed && g.Unified {
			own = max(0, maybe.Value(g.MemoryUsed)-g.CarveOutUsed-listed)
		}
		total += own
	}
	return total
}
