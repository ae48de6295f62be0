package monitor

import (
	"cmp"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// placement is where a model's weights are.
type placement struct {
	parts []part
	// problem says why there are no parts.
	problem string
	// guessed is set unless the model is known to be whole on one device.
	guessed bool
	// gpuShare is of the weights that a step can read.
	gpuShare float64
}

// part is one device's share of the dense weights, of the experts and of the KV cache.
type part struct {
	// gpu is nil for RAM.
	gpu                   *sample.GPU
	dense, experts, cache float64
}

// ram stands for RAM among GPUs' indexes.
const ram = -1

func (p placement) uses(device int) bool {
	return slices.ContainsFunc(p.parts, func(part part) bool {
		return (part.gpu == nil && device == ram) || (part.gpu != nil && part.gpu.Index == device)
	})
}

func (p placement) onlyRAM() bool { return len(p.parts) == 1 && p.uses(ram) }

var inRAM = placement{parts: []part{{dense: 1, experts: 1, cache: 1}}}

// place works out where a model is from the memory that it holds on each GPU.
func (s *server) place(m *model, held []holding) placement {
	settings := cmp.Or(m.Settings, &sample.Settings{})
	weights := float64(m.shape.DenseBytes + m.shape.ExpertBytes)
	limit := 1.0
	if n := settings.GPULayers; n != nil && *n >= 0 && (*n < m.shape.Layers || *n == 0) {
		limit = float64(*n) / float64(max(m.shape.Layers, 1))
	}
	if limit == 0 || (m.VRAMBytes != nil && *m.VRAMBytes == 0) {
		return inRAM
	}
	found := len(held) > 0
	if !found {
		var problem string
		if held, problem = s.unseenHoldings(m, weights); len(held) == 0 {
			if problem == "" {
				return inRAM
			}
			return placement{problem: problem}
		}
	}
	vram := heldBytes(held)
	switch {
	case len(held) > 1 && (settings.SplitMode == "row" || settings.SplitMode == "tensor" || settings.SplitMode == "graph"):
		return placement{problem: "a " + settings.SplitMode + " split over GPUs follows no simple rule"}
	case len(held) > 1 && vram == nil:
		return placement{problem: "the driver does not tell its memory on each GPU"}
	}
	share := limit
	switch {
	case m.VRAMBytes != nil && m.LoadedBytes != nil:
		share = float64(*m.VRAMBytes) / float64(max(*m.LoadedBytes, 1))
	case held[0].gpu.Unified && !settings.CPUExperts: // mapped weights need not count as its GPU memory
	case vram != nil:
		share = min(limit, float64(*vram)/(weights+m.reservedCache()))
	case settings.CPUExperts:
		return placement{problem: "its tensors are placed by name, and the driver does not tell its memory"}
	default:
		found = false
	}
	p := placement{gpuShare: min(share, 1), guessed: !found || share < 1 || len(held) > 1}
	dense, experts := p.gpuShare, p.gpuShare
	if m.shape.ExpertBytes > 0 && m.VRAMBytes == nil && limit == 1 && share < 1 && vram != nil {
		// Unless told how many layers to take, llama-server moves experts out first.
		first := float64(m.shape.DenseBytes) + m.reservedCache()
		dense, experts = min(1, float64(*vram)/first), max(0, float64(*vram)-first)/float64(m.shape.ExpertBytes)
		p.gpuShare = (dense*float64(m.shape.DenseBytes) + experts*float64(m.shape.ExpertBytes)) / weights
	}
	cache := dense // it follows its layers
	if m.cacheInRAM() && !held[0].gpu.Unified {
		cache = 0
	}
	for _, h := range held {
		of := 1.0
		if len(held) > 1 {
			of = float64(*h.bytes) / float64(max(*vram, 1))
		}
		p.parts = append(p.parts, part{h.gpu, dense * of, experts * of, cache * of})
	}
	if p.gpuShare < 1 || cache < 1 {
		p.parts = append(p.parts, part{nil, 1 - dense, 1 - experts, 1 - cache})
	}
	return p
}

// unseenHoldings is for a model whose processes no driver lists, as under WSL or
// on a Mac. With neither a holding nor a problem, it is in RAM.
func (s *server) unseenHoldings(m *model, weights float64) ([]holding, string) {
	gpus := s.host.gpus()
	said := m.VRAMBytes != nil
	var candidates []holding
	for i, g := range gpus {
		// Memory that no listed process accounts for could be this model.
		unexplained := maybe.Value(g.MemoryUsed)
		for _, p := range g.Processes {
			if p.Bytes != nil && (p.Server != "" || p.Graphics || (s.usage != nil && !p.Hidden)) {
				unexplained -= *p.Bytes
			}
		}
		if g.Maker == sample.Apple || float64(unexplained) >= weights/2 || (said && len(gpus) == 1) {
			candidates = append(candidates, holding{gpu: &gpus[i]})
		}
	}
	onMac := slices.ContainsFunc(gpus, func(g sample.GPU) bool { return g.Maker == sample.Apple })
	resident := s.usage != nil && float64(s.usage.Memory) >= 0.9*float64(m.shape.DenseBytes)
	switch {
	case !said && !onMac && resident:
		return nil, ""
	case len(candidates) == 1:
		return candidates, ""
	case len(candidates) > 1 || said:
		return nil, "the GPU that holds it is not known"
	}
	return nil, s.host.gpuProblem()
}
