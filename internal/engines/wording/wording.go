// Package wording has each engine's own words for its settings, for advice. It is a table and
// does no I/O, so that the monitor may use it, also on a recording.
package wording

import "llmtop/internal/sample"

// Words are an engine's own. Each is empty where the engine has no such setting.
type Words struct {
	// Context, Parallel, GPULayers, CacheRAM and Checkpoints name a setting, as in "-c".
	Context, Parallel, GPULayers, CacheRAM, Checkpoints string
	// HalveKV is the setting, with its value, that halves the KV cache.
	HalveKV string
	// MapWeights and UnlockWeights begin a sentence, as in "Drop --mlock". They undo
	// Settings.NoMmap and Settings.Mlock.
	MapWeights, UnlockWeights string
	// Variables is set where the settings are variables of the environment.
	Variables bool
	// SizeHasCaches is set where a model's size, as the server gives it, includes its caches and buffers.
	SizeHasCaches bool
}

// For is the words of the engine with this name in snapshots. Settings can be nil; they
// tell which generation of flags the server takes.
func For(engine string, settings *sample.Settings) Words {
	switch engine {
	case "llama-server", "llama-swap":
		return llama(settings)
	case "ollama":
		return Words{
			Context: "num_ctx or OLLAMA_CONTEXT_LENGTH", Parallel: "OLLAMA_NUM_PARALLEL", GPULayers: "num_gpu",
			CacheRAM: "LLAMA_ARG_CACHE_RAM", Checkpoints: "LLAMA_ARG_CTX_CHECKPOINTS",
			HalveKV:    "OLLAMA_KV_CACHE_TYPE=q8_0 and OLLAMA_FLASH_ATTENTION=1",
			MapWeights: ollamaMapWeights(settings), SizeHasCaches: true, Variables: true,
		}
	case "vllm":
		return Words{Context: "--max-model-len", Parallel: "--max-num-seqs", HalveKV: "--kv-cache-dtype fp8"}
	case "sglang":
		return Words{Context: "--context-length", Parallel: "--max-running-requests", HalveKV: "--kv-cache-dtype fp8_e5m2"}
	}
	return Words{}
}

func llama(settings *sample.Settings) Words {
	words := Words{
		Context: "-c", Parallel: "-np", GPULayers: "-ngl", CacheRAM: "--cache-ram", Checkpoints: "--ctx-checkpoints",
		HalveKV: "-ctk q8_0 -ctv q8_0", MapWeights: "Drop --no-mmap", UnlockWeights: "Drop --mlock",
	}
	if settings != nil && settings.LoadMode != "" {
		words.MapWeights = "Use --load-mode mmap"
		words.UnlockWeights = "Drop mlock from --load-mode"
	}
	return words
}

// Ollama chooses direct I/O itself on a GPU that shares the RAM, and no option turns that off.
func ollamaMapWeights(settings *sample.Settings) string {
	if settings != nil && settings.LoadMode == "dio" {
		return ""
	}
	return "Set use_mmap to true"
}
