package wording

import (
	"fmt"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// Change writes a change as the engine's settings with their values, such as "-c 8192".
// Settings are the server's present ones, and can be nil.
func Change(engine string, settings *sample.Settings, c sample.Change) []string {
	var out []string
	add := func(given bool, format string, args ...any) {
		if given {
			out = append(out, fmt.Sprintf(format, args...))
		}
	}
	if engine == "ollama" {
		slots := max(1, maybe.Value(maybe.Value(settings).Parallel))
		add(c.Context > 0, "OLLAMA_CONTEXT_LENGTH=%d", c.Context/slots)
		add(c.CacheType != "", "OLLAMA_KV_CACHE_TYPE=%s OLLAMA_FLASH_ATTENTION=1", c.CacheType)
		add(c.GPULayers != nil, "LLAMA_ARG_N_GPU_LAYERS=%d", maybe.Value(c.GPULayers))
		add(c.ExpertLayersInRAM != nil, "LLAMA_ARG_N_CPU_MOE=%d", maybe.Value(c.ExpertLayersInRAM))
		add(c.PromptCacheMiB != nil, "LLAMA_ARG_CACHE_RAM=%d", maybe.Value(c.PromptCacheMiB))
		add(c.Checkpoints != nil, "LLAMA_ARG_CTX_CHECKPOINTS=%d", maybe.Value(c.Checkpoints))
		return out
	}
	add(c.Context > 0, "-c %d", c.Context)
	add(c.CacheType != "", "-ctk %[1]s -ctv %[1]s", c.CacheType)
	add(c.GPULayers != nil, "-ngl %d", maybe.Value(c.GPULayers))
	add(c.ExpertLayersInRAM != nil, "--n-cpu-moe %d", maybe.Value(c.ExpertLayersInRAM))
	add(c.PromptCacheMiB != nil, "--cache-ram %d", maybe.Value(c.PromptCacheMiB))
	add(c.Checkpoints != nil, "--ctx-checkpoints %d", maybe.Value(c.Checkpoints))
	return out
}
