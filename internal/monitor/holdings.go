package monitor

import (
	"math"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// A process opens GPUs that it does not use, and holds a little on each. Under this share of its weights, it is not on one.
const leastHolding = 0.02

// holding is a model's memory on one GPU.
type holding struct {
	gpu *sample.GPU
	// bytes is nil where the driver does not tell.
	bytes *int64
}

// holdings finds a model's processes on the GPUs. A process that runs no known
// model counts for the server's first model.
func (s *server) holdings(m *model) []holding {
	var least float64
	if m != nil && m.shape != nil {
		least = leastHolding * float64(m.shape.DenseBytes)
	}
	var out []holding
	gpus := s.host.gpus()
	for i := range gpus {
		h, there := s.holdingOn(&gpus[i], m)
		negligible := h.bytes != nil && float64(*h.bytes) < least
		if there && !negligible {
			out = append(out, h)
		}
	}
	return out
}

func (s *server) holdingOn(g *sample.GPU, m *model) (h holding, there bool) {
	first := m == nil || m == s.models[0]
	var bytes int64
	told := true
	for _, p := range g.Processes {
		owner := s.model(p.Model)
		inherited := owner == nil && first
		ours := owner == m || inherited
		if p.Server == s.key && ours {
			there = true
			told = told && p.Bytes != nil
			bytes += maybe.Value(p.Bytes)
		}
	}
	if !there || !told {
		return holding{gpu: g}, there
	}
	return holding{gpu: g, bytes: new(bytes)}, true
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
	rough, cpuCounted := false, false
	for _, g := range s.host.gpus() {
		listed := slices.ContainsFunc(held, func(h holding) bool { return h.gpu.Index == g.Index })
		if !listed && !p.usesGPU(g.Index) {
			continue
		}
		e.GPUs = append(e.GPUs, g.Index)
		watts += maybe.Or(g.PowerWatts, math.NaN())
		cpuCounted = cpuCounted || g.PowerWithCPU
		rough = rough || g.PowerWithCPU || s.otherComputeProcess(&g) != nil
		if !listed {
			s.explainHiddenMemory(&g, e)
		}
	}
	allPowerCounted := !p.usesRAM() || cpuCounted
	if maybe.Value(e.DecodeTokS) > 0 && allPowerCounted {
		e.TokensPerJoule = ratio(*e.DecodeTokS, watts)
		e.estimate(FigureTokensPerJoule, rough && e.TokensPerJoule != nil)
	}
	e.GPUMemoryBytes = heldBytes(held)
	switch {
	case e.GPUMemoryBytes != nil:
	case p.onlyRAM() && len(held) == 0 && len(s.host.gpus()) > 0:
		e.GPUMemoryBytes = new(int64)
	case m != nil && maybe.Value(m.VRAMBytes) > 0:
		e.GPUMemoryBytes = m.VRAMBytes
		e.estimate(FigureGPUMemoryBytes, true)
	}
}

// explainHiddenMemory says why a driver does not list a server that is taken to be on its GPU.
func (s *server) explainHiddenMemory(g *sample.GPU, e *Server) {
	var cause string
	switch {
	case slices.Contains(g.ClosedServers, s.key):
		cause = "only its own user and root may read that"
	case slices.ContainsFunc(g.Processes, func(p sample.GPUProcess) bool { return p.Hidden }):
		cause = "the driver names processes by their ids outside this container"
	case g.Maker == sample.Apple:
		return
	default:
		cause = "the driver does not list it"
	}
	e.note(sample.NoteGPUMemoryHidden, "Its place on the GPU is an estimate, and its memory there is not known: "+cause+".")
}

// otherComputeProcess is the largest other process that computes on a GPU. A watched server that is idle does not count.
func (s *server) otherComputeProcess(g *sample.GPU) *sample.GPUProcess {
	const leastBytes = 256 << 20 // under this, a process has little more than a context
	// If none of the processes is known to be this server's, as inside a container, any of them can be.
	if !slices.ContainsFunc(g.Processes, func(p sample.GPUProcess) bool { return p.Server == s.key }) {
		return nil
	}
	var largest *sample.GPUProcess
	for i, p := range g.Processes {
		other := s.host.server(p.Server)
		if p.Graphics || other == s || maybe.Value(p.Bytes) < leastBytes {
			continue
		}
		computes := other == nil || slices.ContainsFunc(other.models, (*model).worked)
		larger := largest == nil || *p.Bytes > *largest.Bytes
		if computes && larger {
			largest = &g.Processes[i]
		}
	}
	return largest
}
