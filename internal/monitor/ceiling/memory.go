package ceiling

import (
	"cmp"
	"math"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// llama-server's defaults.
const (
	defaultSlots       = 4
	defaultMicroBatch  = 512
	defaultPromptCache = 8 * gib
	// Caches are made in whole steps of this many tokens.
	contextStep = 256
)

const (
	// programBytes is a server with no model: between 25 and 90 MiB, by how it was built.
	programBytes = 56 * mib
	// tokenBytes is the tokenizer's tables, for each token of the vocabulary.
	tokenBytes = 300
	// DriverBytes is what a process takes on a GPU before it loads anything. It is a usual figure for CUDA.
	DriverBytes = 300 * mib
)

// Holding is a model's memory on one device.
type Holding struct {
	// GPU is its index; nil for RAM.
	GPU          *int  `json:"gpu"`
	WeightsBytes int64 `json:"weights_bytes"`
	// KVBytes includes the state of recurrent layers.
	KVBytes int64 `json:"kv_bytes"`
	// BufferBytes is compute buffers, and what the program and the driver take.
	BufferBytes int64 `json:"buffer_bytes"`
}

// Bytes is all of it.
func (h Holding) Bytes() int64 { return h.WeightsBytes + h.KVBytes + h.BufferBytes }

// Slots is how many requests the settings run at once.
func (m *Model) Slots() int64 {
	slots := maybe.Value(m.Settings.Parallel)
	switch {
	case slots > 0:
		return min(slots, 1<<16)
	case m.Settings.SharedPool:
		return defaultSlots
	}
	return 1
}

// Pools is how many parts the context is cut into: one that all slots share, or one for each.
func (m *Model) Pools() int64 {
	if m.Settings.SharedPool {
		return 1
	}
	return m.Slots()
}

// Trained is the most context that one request can have; zero if that is not known.
func (m *Model) Trained() int64 {
	layout := m.Settings.Layout
	return cmp.Or(max(0, layout.TrainedContext), whole(size(m.Shape.TrainedContext)*max(1, layout.RopeScale)))
}

// Refusal says why a server would not start with these cache types, and what it takes; empty if it would.
func (m *Model) Refusal() string {
	keys, values := cmp.Or(m.Settings.CacheTypeK, "f16"), cmp.Or(m.Settings.CacheTypeV, "f16")
	valueBytes, _ := numberBytes(values)
	// With latent attention, one cached vector serves as key and value.
	latent := m.Shape.KeyValues > 0 && m.Shape.ValueValues+m.Shape.WindowValueValues == 0
	switch {
	case valueBytes < 2 && m.Settings.Layout.NoFlashAttention:
		return "the server refuses -ctv " + values + " with -fa off: leave out one of them"
	case latent && keys != values:
		return "the server refuses two cache types for this model: give -ctk and -ctv the same"
	}
	return ""
}

func (m *Model) microBatch(context int64) float64 {
	return float64(min(context, cmp.Or(m.Settings.Layout.MicroBatch, defaultMicroBatch)))
}

func padded(tokens float64) float64 { return math.Ceil(tokens/contextStep) * contextStep }

// poolTokens is the length of each pool.
func (m *Model) poolTokens(context int64) float64 {
	return padded(math.Floor(padded(size(context)) / float64(m.Pools())))
}

// numberBytes is the size of one cached number: ggml packs 32 into a block.
func numberBytes(cacheType string) (bytes float64, known bool) {
	switch cacheType {
	case "f32":
		return 4, true
	case "", "f16", "bf16":
		return 2, true
	case "q8_0":
		return 34.0 / 32, true
	case "q5_1":
		return 24.0 / 32, true
	case "q5_0":
		return 22.0 / 32, true
	case "q4_1":
		return 20.0 / 32, true
	case "q4_0", "iq4_nl":
		return 18.0 / 32, true
	}
	return 2, false
}

// KnownCacheType reports whether llmtop knows the size of a type's numbers.
func KnownCacheType(name string) bool {
	_, known := numberBytes(name)
	return known
}

func (m *Model) entryBytes(c sample.Cache) float64 {
	key, _ := numberBytes(m.Settings.CacheTypeK)
	value, _ := numberBytes(m.Settings.CacheTypeV)
	return size(c.Keys)*key + size(c.Values)*value
}

// KV is the cache that a part sets aside for a context of that many tokens over all slots.
func (p *Placement) KV(part *Part, context int64) float64 {
	m := p.Model
	bytes := part.state * float64(m.Slots())
	for _, c := range part.caches {
		copies := m.copies(c)
		entries := m.poolTokens(context)
		switch {
		case c.Borrowed:
			entries = 0
		case c.Window > 0 && !m.Settings.Layout.FullWindow: // it must hold a batch beside each slot's window
			windows := size(c.Window) * float64(m.Slots()/copies)
			entries = padded(min(entries, windows+m.microBatch(context)))
		case c.Every > 1:
			entries = padded(entries / float64(c.Every))
		}
		bytes += entries * float64(copies) * m.entryBytes(c)
	}
	return bytes
}

func (m *Model) copies(c sample.Cache) int64 {
	if c.Unshared {
		return m.Slots()
	}
	return m.Pools()
}

// TokenBytes is the cache that a part keeps for a token: for the first, or for one past every window.
func (p *Placement) TokenBytes(part *Part, first bool) float64 {
	var bytes float64
	for _, c := range part.caches {
		kept := c.Window <= 0 || first || p.Model.Settings.Layout.FullWindow
		if kept && !c.Borrowed {
			copies := p.Model.copies(c) / p.Model.Pools()
			bytes += float64(copies) * p.Model.entryBytes(c) / max(1, float64(c.Every))
		}
	}
	return bytes
}

// Compute is a part's compute buffer, when a batch runs at the end of a full context.
func (p *Placement) Compute(part *Part, context int64) float64 {
	const float32Bytes, maskBytes = 4, 2
	m, s := p.Model, p.Model.Shape
	if s.Width == 0 {
		return 0
	}
	batch, pool := m.microBatch(context), m.poolTokens(context)
	mask := batch * pool * maskBytes * m.masks()
	if part == &p.RAM && !part.Read() { // it only hands the GPUs their input
		return mask + 2*batch*size(s.Width)*float32Bytes
	}
	// A layer's widest step holds three vectors of the feed-forward's width, beside five of the model's.
	activations := batch * (3*size(s.FeedForward) + 5*size(s.Width)) * float32Bytes
	if m.Settings.Layout.NoFlashAttention {
		mask *= float32Bytes / maskBytes
		activations = max(activations, batch*(pool*size(s.Heads)+5*size(s.Width))*float32Bytes)
	}
	if part != &p.RAM && part == p.device(m.Layers()-1) {
		// Many builds set aside logits for a whole batch. In RAM those pages are never touched.
		return max(mask+activations, batch*(size(s.Vocabulary)+size(s.Width))*float32Bytes)
	}
	return mask + activations
}

// masks is how many tables of a batch by a context attention keeps at once. Sparse attention
// also scores each entry, to pick those that it reads. The counts are from llama.cpp 11669's logs.
func (m *Model) masks() float64 {
	const plain, compressed, sparse = 1, 2, 4
	var count float64
	for _, l := range m.layers {
		for _, c := range l.caches {
			switch {
			case c.Every > 1:
				count = max(count, compressed)
			case c.MostRead > 0:
				count = max(count, sparse)
			default:
				count = max(count, plain)
			}
		}
	}
	return count
}

// Holding is a part's memory at its peak, before any prompt cache.
func (p *Placement) Holding(part *Part, context int64) Holding {
	weights, cache, buffers := p.beside(part, context)
	weights += part.stored
	cache += p.KV(part, context)
	switch {
	case part == &p.RAM:
		buffers += p.Compute(part, context) + programBytes + tokenBytes*size(p.Model.Shape.Vocabulary)
	case weights > 0:
		buffers += p.Compute(part, context) + DriverBytes + p.expertCache()/float64(len(p.GPUs))
	}
	return Holding{WeightsBytes: whole(weights), KVBytes: whole(cache), BufferBytes: whole(buffers)}
}

// expertCache is the GPU memory that holds copies of experts that are in RAM.
func (p *Placement) expertCache() float64 {
	if len(p.GPUs) == 0 {
		return 0
	}
	return min(size(p.Model.Settings.Layout.ExpertCacheMiB)*mib, p.RAM.experts)
}

// promptCache is the RAM that saved prompts can come to take; infinite where they have no bound.
func (m *Model) promptCache() float64 {
	limit := m.Settings.CacheRAMMiB
	switch {
	case !m.Settings.Layout.PromptCache:
		return 0
	case limit == nil:
		return defaultPromptCache
	case *limit < 0:
		return math.Inf(1)
	}
	return size(*limit) * mib
}

// checkpoints is the RAM that copies of windows and recurrent state can come to take.
func (p *Placement) checkpoints() float64 {
	m := p.Model
	var one float64
	for _, l := range m.layers {
		one += l.state
		for _, c := range l.caches {
			if !c.Borrowed && !m.Settings.Layout.FullWindow {
				one += size(c.Window) * m.entryBytes(c)
			}
		}
	}
	return one * size(m.Settings.Layout.Checkpoints) * float64(m.Slots())
}
