package inquest

import (
	"cmp"
	"fmt"
	"strings"

	"llmtop/internal/sample"
	"llmtop/internal/units"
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
	// The kernel kills the largest process, which need not be the one that grew.
	crowded := ram && f.limit != "" && f.AnonymousBytes > 0 && f.AnonymousBytes < f.LimitBytes*2/3
	tip(crowded, "It held only %s of the %s: see what else takes memory there, in other processes or in /dev/shm.", units.Size(f.AnonymousBytes), units.Size(f.LimitBytes))
	// Ollama's own runner has no flags, and no prompt cache.
	if ram && !crowded && !f.Loading && k.cacheRAM != "" && len(s.Flags) > 0 {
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
	return strings.Join(append(tips, f.moreRAM()), " ")
}

// moreRAM proposes twice the limit, since nothing tells how much more was wanted.
func (f facts) moreRAM() string {
	size := "SIZE"
	if f.LimitBytes > 0 {
		size = fmt.Sprint(2*f.LimitBytes>>20, "M")
	}
	switch {
	case f.limit != "" && f.Removed:
		return fmt.Sprintf("Give the container a higher limit, as in `docker run --memory %s`, or higher still.", size)
	case f.limit != "" && f.Container != "":
		return fmt.Sprintf("Raise the container's limit, as in `docker update --memory %s --memory-swap %[1]s %s`, or higher still.", size, f.Container)
	case f.limit != "" && f.Unit != "":
		return fmt.Sprintf("Raise the unit's limit, as in `systemctl set-property %s MemoryMax=%s`, or higher still.", f.Unit, size)
	case f.limit != "":
		return "Raise the memory limit that it runs under."
	case f.killer == sample.Oomd:
		return "Use a smaller quant, or spare its unit with ManagedOOMPreference=omit."
	}
	return "Use a smaller quant, or free some RAM."
}
