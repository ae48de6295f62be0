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

// part is one device's share of the dense weights, which the KV cache follows,
// and of the experts.
type part struct {
	// gpu is nil for RAM.
	gpu            *sample.GPU
	dense, experts float64
}

// ram stands for RAM among GPUs' indexes.
const ram = -1

func (p placement) uses(device int) bool {
	return slices.ContainsFunc(p.parts, func(part part) bool {
		return (part.gpu == nil && device == ram) || (part.gpu != nil && part.gpu.Index == device)
	})
}

func (p placement) onlyRAM() bool { return len(p.parts) == 1 && p.uses(ram) }

var inRAM = placement{parts: []part{{dense: 1, experts: 1}}}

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
	for _, h := range held {
		of := 1.0
		if len(held) > 1 {
			of = float64(*h.bytes) / float64(max(*vram, 1))
		}
		p.parts = append(p.parts, part{h.gpu, dense * of, experts * of})
	}
	if p.gpuShare < 1 {
		p.parts = append(p.parts, part{nil, 1 - dense, 1 - experts})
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

// cacheBytes is the KV cache of a context that deep.
func (m *model) cacheBytes(tokens float64) float64 {
	settings, s := cmp.Or(m.Settings, &sample.Settings{}), m.shape
	k, v := valueBytes(settings.CacheTypeK), valueBytes(settings.CacheTypeV)
	return tokens*(float64(s.KeyValues)*k+float64(s.ValueValues)*v) +
		min(tokens, float64(s.Window))*(float64(s.WindowKeyValues)*k+float64(s.WindowValueValues)*v)
}

// reservedCache is the least that the server has set aside for its context.
func (m *model) reservedCache() float64 {
	tokens := maybe.Value(m.Context)
	if m.Settings != nil {
		if slices.Contains(m.Settings.Flags, "-nkvo") || slices.Contains(m.Settings.Flags, "--no-kv-offload") {
			return 0
		}
		tokens = max(tokens, maybe.Value(m.Settings.Context))
	}
	return m.cacheBytes(float64(tokens))
}

// valueBytes is the size of one cached number: ggml packs 32 into a block.
func valueBytes(cacheType string) float64 {
	switch cacheType {
	case "f32":
		return 4
	case "q8_0":
		return 34.0 / 32
	case "q5_1":
		return 24.0 / 32
	case "q5_0":
		return 22.0 / 32
	case "q4_1":
		return 20.0 / 32
	case "q4_0", "iq4_nl":
		return 18.0 / 32
	}
	return 2
}

// contextRoom is how many more tokens of cache fit on the device that fills first.
func (s *server) contextRoom(m *model, p placement) *int64 {
	const margin = 256 << 20 // compute buffers grow with the context too
	window := float64(m.shape.Window)
	perToken := m.cacheBytes(window+1) - m.cacheBytes(window)
	var room *int64
	for _, part := range p.parts {
		if perToken*part.dense <= 0 {
			continue
		}
		free := s.freeRAM(m, p)
		if g := part.gpu; g != nil && (g.MemoryFree != nil || !g.Unified || g.Partitioned) {
			if free = g.MemoryFree; g.Partitioned {
				free = nil
			}
		}
		if free == nil {
			return nil
		}
		if tokens := int64(min(max(0, float64(*free-margin))/(perToken*part.dense), 1e15)); room == nil || tokens < *room {
			room = &tokens
		}
	}
	return room
}

// freeRAM leaves room for the mapped weights, which the kernel counts as free.
func (s *server) freeRAM(m *model, p placement) *int64 {
	machine, u := s.host.machine, s.usage
	if machine == nil {
		return nil
	}
	free, mapped := machine.MemoryTotal-machine.MemoryUsed, int64(float64(m.shape.WeightBytes)*(1-p.gpuShare))
	if u != nil && u.Mapped != nil {
		mapped = *u.Mapped
	}
	if u != nil && u.Limit != nil {
		free = min(free, u.Limit.Bytes-u.Limit.Anonymous)
	}
	return new(free - mapped)
}
