package monitor

import (
	"slices"
	"time"

	"llmtop/internal/sample"
)

// A reading of the GPUs this many rounds old is no longer shown.
const gpuRounds = 3

// devices is what is known of a host's GPUs and bandwidths.
type devices struct {
	reading sample.GPUs
	readAt  time.Duration
	// bandwidths is by device; the flag's is under "".
	bandwidths map[string]sample.Bandwidth
	loads      []load
}

func (h *host) applyDevice(s sample.Sample) {
	d := &h.devices
	if s.GPUs != nil {
		d.reading, d.readAt = *s.GPUs, s.Mono
	}
	b := s.Bandwidth
	if b != nil && b.GBs > 0 {
		if d.bandwidths == nil {
			d.bandwidths = map[string]sample.Bandwidth{}
		}
		d.bandwidths[b.Device] = *b
	}
}

// gpus is the current reading.
func (h *host) gpus() []sample.GPU {
	if h.gpuProblem() == staleGPUs {
		return nil
	}
	return h.devices.reading.Devices
}

const staleGPUs = "the GPU driver does not answer"

func (h *host) gpuProblem() string {
	d := &h.devices
	if len(d.reading.Devices) > 0 && h.now-d.readAt > gpuRounds*max(h.interval, defaultInterval) {
		return staleGPUs
	}
	return d.reading.Problem
}

// bandwidth is the best figure for a GPU, or for RAM if that is nil. The flag
// wins for the device that it is meant for.
func (h *host) bandwidth(g *sample.GPU, flagged bool) *Bandwidth {
	device := sample.CPUDevice
	if g != nil {
		device = g.Device
	}
	flag, given := h.devices.bandwidths[""]
	if given && flagged {
		return &Bandwidth{GBs: flag.GBs, Source: flag.Source}
	}
	if g != nil && g.Partitioned { // a process has only a slice of it
		return nil
	}
	b, measured := h.devices.bandwidths[device]
	if measured && device != "" {
		return &Bandwidth{GBs: b.GBs, Source: b.Source, MeasuredAt: new(stamp(b.At)), Busy: b.Busy}
	}
	if g != nil && g.DatasheetGBs != nil && *g.DatasheetGBs > 0 {
		return &Bandwidth{GBs: *g.DatasheetGBs, Source: sample.Datasheet}
	}
	return nil
}

func (h *host) describeDevices(out *Host) {
	gpus := h.gpus()
	modelsInRAM := !slices.ContainsFunc(gpus, func(g sample.GPU) bool { return g.ForModels() })
	out.Bandwidth = h.bandwidth(nil, modelsInRAM)
	for _, g := range gpus {
		out.GPUs = append(out.GPUs, h.describeGPU(&g))
	}
	if problem := h.gpuProblem(); problem != "" {
		out.Notes = append(out.Notes, sample.Note{Code: sample.NoteNoGPUReading, Message: "GPUs cannot be read: " + problem + "."})
	}
}
