package monitor

import (
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/monitor/deaths"
	"llmtop/internal/sample"
)

// forecastAfter works out what a model that died for want of memory needs, and what would be enough.
// It is nil where the sum would be a guess. context is what one request could hold, if that is known.
func (h *host) forecastAfter(d deaths.Death, context *int64) *deaths.Forecast {
	shape, settings := d.Subject.Shape, d.Subject.Settings
	ofMemory := d.Cause.IsOOM() || d.Cause == deaths.GPUMemory
	if !ofMemory || d.Role == deaths.Bystander || shape == nil || settings == nil {
		return nil
	}
	model := ceiling.New(shape, *settings)
	wholeKnown := shape.Problem == "" && !shape.Estimated && model.FilesKnown() && !settings.Layout.Remote
	q := ceiling.Question{Shape: shape, Settings: *settings}
	if settings.Context == nil && maybe.Value(context) > 0 {
		q.Settings.Context = new(*context * model.Pools())
	}
	contextKnown := q.Settings.Context != nil || settings.Layout.AutoFit
	if !wholeKnown || !contextKnown {
		return nil
	}
	before := h.lastMoment(d)
	ram, ramKnown := h.ramFor(d, before)
	q.Machine = ceiling.Machine{RAM: ram, GPUs: h.gpusFor(d, before), HostBytes: maybe.Value(h.machine).MemoryTotal}
	if d.Cause == deaths.GPUMemory && len(q.Machine.GPUs) == 0 {
		return nil
	}
	if len(q.Machine.GPUs) > 0 {
		q.Settings.Layout.GPUs = nil // only its own are offered
	}
	forecast := &deaths.Forecast{Fit: q.Fit(), Settings: q.Settings}
	mayHaveUsedGPU := len(q.Machine.GPUs) == 0 && len(h.usableGPUs()) > 0 && model.Asked(nil).GPULayers > 0
	forecast.AssumesRAM = mayHaveUsedGPU
	if ramKnown {
		forecast.Remedies = q.Remedies()
	}
	return forecast
}

// lastMoment is the last in which the server was seen to run before its death; zero if there is none.
func (h *host) lastMoment(d deaths.Death) moment {
	r := h.deaths.byKey[d.Subject.Key]
	if r == nil {
		return moment{}
	}
	for _, m := range slices.Backward(r.moments) {
		if !m.at.After(d.At) && m.usage != nil && m.state != Down {
			return m
		}
	}
	return moment{}
}

// ramFor is the RAM that the server could have had. That is not known where a killer went by pressure, or long ago.
func (h *host) ramFor(d deaths.Death, before moment) (ram ceiling.Device, known bool) {
	if d.Cause == deaths.Limit && d.Limit != nil {
		return ceiling.Device{TotalBytes: d.Limit.Bytes, FreeBytes: d.Limit.Bytes}, d.Limit.Bytes > 0
	}
	machine, own := maybe.Value(h.machine), int64(0)
	if before.machine != nil {
		machine, own = *before.machine, maybe.Value(before.usage.Anonymous)
	}
	ram = ceiling.Device{TotalBytes: machine.MemoryTotal, FreeBytes: min(machine.MemoryTotal, machine.MemoryTotal-machine.MemoryUsed+own)}
	if d.Limit != nil && d.Limit.Bytes > 0 && d.Limit.Bytes < ram.FreeBytes {
		ram.FreeBytes = d.Limit.Bytes
		if d.Cause == deaths.Machine { // it could not have taken what was free, so others did
			return ram, false
		}
	}
	ranOut := d.Cause == deaths.Machine || d.Cause == deaths.GPUMemory
	return ram, ranOut && !d.Past && machine.MemoryTotal > 0
}

// gpusFor are those that the model was seen on or, if it failed to load for want of their memory, those that it tried.
func (h *host) gpusFor(d deaths.Death, before moment) []ceiling.Device {
	for _, m := range before.models {
		if m.Name == d.Subject.Model && !d.Subject.Loading && len(m.gpus) > 0 {
			return m.gpus
		}
	}
	if d.Cause != deaths.GPUMemory || h.machine == nil {
		return nil
	}
	allowed := d.Subject.Settings.Layout.GPUs
	var devices []ceiling.Device
	for i, g := range h.usableGPUs() {
		device, known := ceiling.DeviceOf(g, h.machine.MemoryTotal-h.machine.MemoryUsed, 0)
		if !known {
			return nil
		}
		// The reading can be from before the death.
		for _, p := range g.Processes {
			if p.PID == d.PID {
				device.FreeBytes = min(device.TotalBytes, device.FreeBytes+maybe.Value(p.Bytes))
			}
		}
		if len(allowed) == 0 || slices.Contains(allowed, i) {
			devices = append(devices, device)
		}
	}
	return devices
}

// usableGPUs are those on which a model would run faster than on the CPU.
func (h *host) usableGPUs() []*sample.GPU {
	var usable []*sample.GPU
	gpus := h.gpus()
	for i := range gpus {
		if gpus[i].ForModels() {
			usable = append(usable, &gpus[i])
		}
	}
	return usable
}
