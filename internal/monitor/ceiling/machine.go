package ceiling

import (
	"cmp"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// Device is memory that a model can go to.
type Device struct {
	// GPU is its index; nil for RAM.
	GPU  *int
	Name string
	// FreeBytes is what the model can have of TotalBytes.
	TotalBytes, FreeBytes int64
	// Shared is set for a GPU that takes from RAM whatever does not fit in OwnBytes.
	Shared   bool
	OwnBytes int64
	// GBs is its bandwidth; zero if that is not known.
	GBs float64
}

// Machine is where a model is to run.
type Machine struct {
	RAM  Device
	GPUs []Device
	// HostBytes is all of the machine's RAM, where RAM is only a container's share of it.
	HostBytes int64
	// Reached is how near models have come to their ceilings here.
	Reached []Reach
}

// chosenGPUs are those that the settings let the model use, with their shares of its layers.
func (m *Model) chosenGPUs(machine Machine) (gpus []Device, split []float64) {
	layout := m.Settings.Layout
	for i, g := range machine.GPUs {
		allowed := len(layout.GPUs) == 0 || slices.Contains(layout.GPUs, i)
		if allowed && !layout.NoGPU {
			gpus = append(gpus, g)
		}
	}
	for i, g := range gpus {
		switch {
		case len(layout.Split) == 0:
			split = append(split, max(1, size(g.FreeBytes)))
		case i < len(layout.Split):
			split = append(split, layout.Split[i])
		default:
			split = append(split, 0)
		}
	}
	return gpus, split
}

// Use is what fills one device once the model is loaded. Its first five sizes add up to the device's, but for ShortBytes.
type Use struct {
	Name string `json:"name"`
	Holding
	// OtherBytes is what other programs hold. For RAM it includes what a shared GPU takes.
	OtherBytes int64 `json:"other_bytes"`
	FreeBytes  int64 `json:"free_bytes"`
	// ShortBytes is what is missing.
	ShortBytes    int64 `json:"short_bytes"`
	CapacityBytes int64 `json:"capacity_bytes"`
	Shared        bool  `json:"shared"`
}

func use(d Device, h Holding, takenBytes int64) Use {
	h.GPU = d.GPU
	free := d.FreeBytes - takenBytes
	return Use{
		Name:          cmp.Or(d.Name, "RAM"),
		Holding:       h,
		OtherBytes:    max(0, d.TotalBytes-free),
		FreeBytes:     max(0, free-h.Bytes()),
		ShortBytes:    max(0, h.Bytes()-free),
		CapacityBytes: d.TotalBytes,
		Shared:        d.Shared,
	}
}

// uses lists the GPUs, and RAM last.
func (p *Placement) uses(ram Device, gpus []Device, context int64) []Use {
	var uses []Use
	var takenFromRAM int64
	for i, g := range gpus {
		holding := p.Holding(&p.GPUs[i], context)
		if g.Shared {
			takenFromRAM += max(0, holding.Bytes()-g.OwnBytes)
		}
		uses = append(uses, use(g, holding, 0))
	}
	return append(uses, use(ram, p.Holding(&p.RAM, context), takenFromRAM))
}

// leaves reports whether each device that the model is on keeps that much free.
func leaves(uses []Use, margin int64) bool {
	for _, u := range uses {
		tight := u.ShortBytes > 0 || u.FreeBytes < margin
		if tight && u.Bytes() > 0 {
			return false
		}
	}
	return true
}

// DeviceOf is a GPU as a place for a model, while the host has that much RAM available.
// It reports false for one whose memory is not known.
func DeviceOf(g *sample.GPU, ramAvailable int64, gbs float64) (Device, bool) {
	room := g.Room(ramAvailable)
	if room == nil {
		room = g.MostFree()
	}
	if room == nil || g.Partitioned {
		return Device{}, false
	}
	return Device{
		GPU:        new(g.Index),
		Name:       g.Name,
		TotalBytes: maybe.Or(g.MemoryTotal, *room),
		FreeBytes:  *room,
		Shared:     g.Unified,
		OwnBytes:   max(0, g.CarveOut-g.CarveOutUsed),
		GBs:        gbs,
	}, true
}
