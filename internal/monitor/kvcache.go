package monitor

import (
	"cmp"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// cacheBytes is the KV cache of a context that deep.
func (m *model) cacheBytes(tokens float64) float64 {
	settings, s := cmp.Or(m.Settings, &sample.Settings{}), m.shape
	k, v := valueBytes(settings.CacheTypeK), valueBytes(settings.CacheTypeV)
	return tokens*(float64(s.KeyValues)*k+float64(s.ValueValues)*v) +
		min(tokens, float64(s.Window))*(float64(s.WindowKeyValues)*k+float64(s.WindowValueValues)*v)
}

func (m *model) cacheInRAM() bool {
	return m.Settings != nil && (slices.Contains(m.Settings.Flags, "-nkvo") || slices.Contains(m.Settings.Flags, "--no-kv-offload"))
}

// reservedCache is the least that the server has set aside on GPUs for its context.
func (m *model) reservedCache() float64 {
	if m.cacheInRAM() {
		return 0
	}
	tokens := maybe.Value(m.Context)
	if m.Settings != nil {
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
		if perToken*part.cache <= 0 {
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
		if tokens := int64(min(max(0, float64(*free-margin))/(perToken*part.cache), 1e15)); room == nil || tokens < *room {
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
