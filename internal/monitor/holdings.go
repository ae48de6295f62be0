package monitor

import (
	"cmp"
	"math"
	"slices"

	"llmtop/internal/sample"
)

// holding is a model's presence on one GPU.
type holding struct {
	gpu *sample.GPU
	// bytes is nil where the driver does not tell.
	bytes *int64
}

// holdings finds a model's processes on the GPUs. Those of no model in
// particular count for the server's first entry.
func (s *server) holdings(m *model) []holding {
	first := m == nil || m == s.models[0]
	var out []holding
	gpus := s.host.gpus()
	for i := range gpus {
		h, there := holding{gpu: &gpus[i], bytes: new(int64)}, false
		for _, p := range gpus[i].Processes {
			owner := s.model(p.Model)
			if p.Server != s.key || (owner != nil && owner != m) || (owner == nil && !first) {
				continue
			}
			if there = true; p.Bytes == nil || h.bytes == nil {
				h.bytes = nil
			} else {
				*h.bytes += *p.Bytes
			}
		}
		if there {
			out = append(out, h)
		}
	}
	return out
}

// heldBytes is nil unless all of it is known.
func heldBytes(held []holding) *int64 {
	if len(held) == 0 || slices.ContainsFunc(held, func(h holding) bool { return h.bytes == nil }) {
		return nil
	}
	var total int64
	for _, h := range held {
		total += *h.bytes
	}
	return &total
}

// describeGPUUse gives an entry's VRAM, and its tokens for each joule that its GPUs take.
func (s *server) describeGPUUse(m *model, held []holding, p placement, e *Server) {
	var watts float64
	shared := false
	for _, g := range s.host.gpus() {
		if slices.ContainsFunc(held, func(h holding) bool { return h.gpu.Index == g.Index }) || p.uses(g.Index) {
			e.GPUs = append(e.GPUs, g.Index)
			watts, shared = watts+*cmp.Or(g.PowerWatts, new(math.NaN())), shared || s.rival(&g) != nil
		}
	}
	if p.uses(ram) { // the CPU's power is not known
		watts = math.NaN()
	}
	if e.DecodeTokS != nil && *e.DecodeTokS > 0 {
		e.TokensPerJoule = ratio(*e.DecodeTokS, watts)
		e.estimate(FigureTokensPerJoule, shared && e.TokensPerJoule != nil)
	}
	switch e.GPUMemoryBytes = heldBytes(held); {
	case e.GPUMemoryBytes != nil:
	case m != nil && m.VRAMBytes != nil && *m.VRAMBytes > 0:
		e.GPUMemoryBytes = m.VRAMBytes
		e.estimate(FigureGPUMemoryBytes, true)
	case len(held) == 0 && s.found.Local && len(s.host.gpus()) > 0 && p.onlyRAM():
		e.GPUMemoryBytes = new(int64)
	}
}

// rival is the largest other process that computes on a GPU. A watched server that idles is none.
func (s *server) rival(g *sample.GPU) *sample.GPUProcess {
	const leastBytes = 256 << 20 // under this, a process has little more than a context
	// Where none is known to be ours, as from inside a container, any may be.
	if !slices.ContainsFunc(g.Processes, func(p sample.GPUProcess) bool { return p.Server == s.key }) {
		return nil
	}
	var largest *sample.GPUProcess
	for i, p := range g.Processes {
		other := s.host.server(p.Server)
		if p.Graphics || other == s || p.Bytes == nil || *p.Bytes < leastBytes || (largest != nil && *p.Bytes <= *largest.Bytes) {
			continue
		}
		if other == nil || slices.ContainsFunc(other.models, func(m *model) bool { return m.meter.shown.worked }) {
			largest = &g.Processes[i]
		}
	}
	return largest
}
