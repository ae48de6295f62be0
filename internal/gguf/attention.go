package gguf

import (
	"cmp"
	"slices"

	parser "github.com/gpustack/gguf-parser-go"

	"llmtop/internal/sample"
)

// familiar lists the architectures whose way of caching is known from llama.cpp's source.
func familiar(architecture string) bool {
	return slices.Contains([]string{
		"llama", "llama4", "mistral3", "qwen2", "qwen2moe", "qwen2vl", "qwen3", "qwen3moe", "qwen3vl", "qwen3vlmoe",
		"qwen3next", "qwen35", "qwen35moe", "gemma", "gemma2", "gemma3", "gemma3n", "gemma4", "phi2", "phi3", "gpt-oss", "gptoss",
		"deepseek2", "deepseek32", "deepseek4", "glm4", "glm4moe", "glm-dsa", "granite", "granitemoe", "granitehybrid",
		"command-r", "cohere2", "olmo2", "minimax-m2", "starcoder2", "smollm3", "kimi-linear", "lfm2", "lfm2moe",
		"mamba", "mamba2", "jamba", "falcon-h1", "nemotron_h", "nemotron_h_moe", "rwkv6", "rwkv7",
	}, architecture)
}

// attention works out what each layer keeps of a context.
type attention struct {
	arch   parser.GGUFArchitecture
	meta   metadata
	blocks []block
}

func (a attention) number(key string) int64 { return a.meta.number(a.arch.Architecture + "." + key) }

func (a attention) keyHeads(layer int) int64 {
	if layer < len(a.arch.AttentionHeadCountKVs) {
		return bounded(a.arch.AttentionHeadCountKVs[layer])
	}
	return bounded(a.arch.AttentionHeadCountKV)
}

func (a attention) recurrent(layer int) bool {
	b := a.blocks[layer]
	return b.has("ssm_") || b.has("shortconv.") || b.has("time_mix_")
}

// window is zero for a layer that keeps the whole context.
func (a attention) window(layer int) int64 {
	windowed := layer < len(a.arch.AttentionSlidingWindowLayers) && a.arch.AttentionSlidingWindowLayers[layer]
	if a.arch.Architecture == "gptoss" { // another name for gpt-oss, which the library does not know
		windowed = layer%2 == 0
	}
	if !windowed {
		return 0
	}
	return bounded(a.arch.AttentionSlidingWindow)
}

func (a attention) caches(layer int) []sample.Cache {
	b := a.blocks[layer]
	if b["attn_kv.weight"].rows() > 0 {
		return a.compressedCaches(layer)
	}
	owners := int(a.arch.AttentionKVFromStartLayerCount)
	if owners > 0 && layer >= owners {
		return a.borrowedCache(layer, owners)
	}
	cache := a.ownCache(layer)
	if cache.Keys == 0 {
		return nil
	}
	indexKeys := a.number("attention.indexer.key_length")
	if indexKeys == 0 || !b.has("indexer") {
		return []sample.Cache{cache}
	}
	// An indexer reads small keys of its own at every position, and picks those that attention reads.
	cache.MostRead = a.number("attention.indexer.top_k")
	return []sample.Cache{cache, {Keys: indexKeys}}
}

// ownCache goes by the projections' sizes, which hold even where heads differ from layer to layer.
func (a attention) ownCache(layer int) sample.Cache {
	b := a.blocks[layer]
	heads := a.keyHeads(layer)
	cache := sample.Cache{Window: a.window(layer)}
	latent := b["attn_kv_a_mqa.weight"].rows()
	keys := b["attn_k.weight"].rows()
	switch {
	case heads == 0 && len(a.arch.AttentionHeadCountKVs) > 0:
		// A recurrent layer of a hybrid, which can have projections of the same names.
	case keys > 0:
		cache.Keys, cache.Values = keys, cmp.Or(b["attn_v.weight"].rows(), keys)
	case latent > 0 && a.arch.AttentionKeyLengthMLA > 0: // one vector serves as key and value
		cache.Keys = latent
	case latent > 0, b.has("attn_qkv.") && !a.recurrent(layer):
		cache.Keys = heads * int64(a.arch.AttentionKeyLength)
		cache.Values = heads * int64(a.arch.AttentionValueLength)
	}
	return cache
}

// borrowedCache is that of the last layer of the same kind, windowed or not, that has its own.
func (a attention) borrowedCache(layer, owners int) []sample.Cache {
	for owner := owners - 1; owner >= 0; owner-- {
		if a.window(owner) == a.window(layer) {
			cache := a.ownCache(owner)
			cache.Borrowed = true
			return []sample.Cache{cache}
		}
	}
	return nil
}

// indexedRatio is the compression of those layers of DeepSeek 4 that have an indexer.
const indexedRatio = 4

func (a attention) ratio(layer int) int64 {
	return a.meta.numberOfLayer(a.arch.Architecture+".attention.compress_ratios", layer)
}

// compressedCaches are DeepSeek 4's: a short window in full, and the whole context compressed.
func (a attention) compressedCaches(layer int) []sample.Cache {
	keys := a.blocks[layer]["attn_kv.weight"].rows()
	window := sample.Cache{Keys: keys, Window: bounded(a.arch.AttentionSlidingWindow), Unshared: true}
	ratio := a.ratio(layer)
	compressed := sample.Cache{Keys: keys, Every: ratio, Unshared: true}
	switch ratio {
	case 0:
		return []sample.Cache{window}
	case indexedRatio:
		index := compressed
		index.Keys = a.number("attention.indexer.key_length")
		compressed.MostRead = a.number("attention.indexer.top_k")
		return []sample.Cache{window, compressed, index}
	}
	return []sample.Cache{window, compressed}
}

// compressorState is the values and scores of the tokens that wait to be compressed. Indexed layers' groups overlap by half.
func (a attention) compressorState(layer int) int64 {
	keys, ratio := a.blocks[layer]["attn_kv.weight"].rows(), a.ratio(layer)
	if ratio == indexedRatio {
		return 2 * (2 * ratio) * 2 * (keys + a.number("attention.indexer.key_length"))
	}
	return 2 * ratio * keys
}

// state is the numbers that a recurrent layer keeps for a slot: its convolution's inputs, and its memory.
func (a attention) state(layer int) int64 {
	if !a.recurrent(layer) {
		return a.compressorState(layer)
	}
	n := func(v uint32) float64 { return float64(v) }
	arch := a.arch
	width := float64(arch.EmbeddingLength)
	past := max(0, n(arch.SSMConvolutionKernel)-1)
	var numbers float64
	switch {
	case arch.RWKVHeadSize > 0:
		numbers = width * (n(arch.RWKVTokenShiftCount) + n(arch.RWKVHeadSize))
	case arch.ShortConvLCache > 0:
		numbers = width * (n(arch.ShortConvLCache) - 1)
	case arch.KDAHeadDim > 0:
		inner := float64(arch.AttentionHeadCount) * n(arch.KDAHeadDim)
		numbers = inner * (3*past + n(arch.KDAHeadDim))
	default:
		inner, size := n(arch.SSMInnerSize), n(arch.SSMStateSize)
		numbers = past*(inner+2*n(arch.SSMGroupCount)*size) + size*inner
	}
	return int64(min(numbers, maxBytes))
}
