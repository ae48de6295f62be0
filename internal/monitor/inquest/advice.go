package inquest

import (
	"cmp"
	"fmt"
	"strings"

	"llmtop/internal/sample"
)

// knobs are an engine's names for the settings that advice turns; empty where it has none.
type knobs struct{ context, parallel, kvType, mmap, layers, cacheRAM string }

func knobsOf(engine string) knobs {
	switch engine {
	case "ollama":
		return knobs{
			context: "num_ctx or OLLAMA_CONTEXT_LENGTH", parallel: "OLLAMA_NUM_PARALLEL", layers: "num_gpu",
			kvType: "OLLAMA_KV_CACHE_TYPE=q8_0 and OLLAMA_FLASH_ATTENTION=1", mmap: "Set use_mmap to true", cacheRAM: "LLAMA_ARG_CACHE_RAM",
		}
	case "vllm":
		return knobs{context: "--max-model-len", parallel: "--max-num-seqs", kvType: "--kv-cache-dtype fp8"}
	case "sglang":
		return knobs{context: "--context-length", parallel: "--max-running-requests", kvType: "--kv-cache-dtype fp8_e5m2"}
	case "llama-server", "llama-swap":
		return knobs{context: "-c", parallel: "-np", kvType: "-ctk q8_0 -ctv q8_0", mmap: "Drop --no-mmap", layers: "-ngl", cacheRAM: "--cache-ram"}
	}
	return knobs{}
}

// Advise says how a server could take less RAM, or less of a GPU's memory. Only d's set-up is read.
func Advise(d *sample.Death, cause Cause, context *int64) string {
	f := facts{Death: d, cause: cause}
	if d.Limit != nil {
		f.limit, f.LimitBytes = d.Limit.Of, d.Limit.Bytes
	}
	return f.advice(context)
}

func (f facts) advice(context *int64) string {
	if f.cause == Crash {
		return ""
	}
	k := knobsOf(f.Engine)
	s := *cmp.Or(f.Settings, &sample.Settings{})
	var tips []string
	tip := func(applies bool, format string, args ...any) {
		if applies {
			tips = append(tips, fmt.Sprintf(format, args...))
		}
	}
	ram, known := f.cause == Memory, f.Settings != nil
	// Ollama's own runner has no flags, and no prompt cache.
	if ram && !f.Loading && k.cacheRAM != "" && len(s.Flags) > 0 {
		switch mib := s.CacheRAMMiB; {
		case mib == nil:
			tip(true, "The prompt cache can grow to 8 GiB: cap it with %s (in MiB; 0 turns it off).", k.cacheRAM)
		case *mib < 0:
			tip(true, "The prompt cache has no bound: set one with %s.", k.cacheRAM)
		case *mib > 0:
			tip(true, "Lower %s from %d MiB.", k.cacheRAM, *mib)
		}
	}
	tip(ram && s.NoMmap && k.mmap != "", "%s: mapped weights can be dropped and read again, copied ones cannot.", k.mmap)
	tip(ram && s.Mlock, "Drop --mlock, which holds all the weights in RAM.")
	if context != nil && *context > 0 {
		tip(*context > 2048 && k.context != "", "Lower the context from %d tokens (%s).", *context, k.context)
	} else {
		tip(k.context != "", "Set a smaller context (%s).", k.context)
	}
	if s.Parallel != nil && *s.Parallel > 1 {
		tip(k.parallel != "", "Run fewer than %d requests at once (%s).", *s.Parallel, k.parallel)
	}
	tip(known && k.kvType != "" && !strings.Contains(s.CacheTypeK, "q") && !strings.Contains(s.CacheTypeK, "8"), "Halve the KV cache with %s.", k.kvType)
	if !ram {
		if s.GPULayers != nil && *s.GPULayers > 0 {
			tip(k.layers != "", "Put fewer than %d layers on the GPU (%s).", *s.GPULayers, k.layers)
		}
		tip(true, "A smaller quant needs less, and so does a GPU that nothing else uses.")
		return strings.Join(tips, " ")
	}
	switch limit := Size(f.LimitBytes); {
	case f.limit != "" && f.Container != "":
		tip(true, "Raise the container's limit of %s: docker update --memory SIZE --memory-swap SIZE %s.", limit, f.Container)
	case f.limit != "" && f.Unit != "":
		tip(true, "Raise the limit of %s: systemctl set-property %s MemoryMax=SIZE.", limit, f.Unit)
	case f.limit != "":
		tip(true, "Raise the memory limit of %s that it runs under.", limit)
	case f.killer == sample.Oomd:
		tip(true, "Use a smaller quant, or spare its unit with ManagedOOMPreference=omit.")
	default:
		tip(true, "Use a smaller quant, or free some RAM.")
	}
	return strings.Join(tips, " ")
}
