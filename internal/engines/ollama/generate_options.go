package ollama

import (
	"llmtop/internal/engines"
	"llmtop/internal/maybe"
)

// Options reads the flags of a runner. From 0.30 that is a llama-server, with a flag for each option
// that differs from llama.cpp's default. An older runner has none, and loadFlags stands in for them.
func (*driver) Options(r engines.Resident, flags []string) (engines.RunnerOptions, bool) {
	f := engines.Flags{Args: flags}
	if f.Int("-c") != nil {
		return llamaServerOptions(r, f), true
	}
	return loggedOptions(r, engines.Flags{Env: flags})
}

func llamaServerOptions(r engines.Resident, f engines.Flags) engines.RunnerOptions {
	asked := engines.LoadOptions{GPULayers: f.Int("-ngl"), MainGPU: f.Int("--main-gpu"), Threads: f.Int("-t"), Drafts: f.Int("--spec-draft-n-max")}
	shown := asked
	shown.Batch = f.Int("-b")
	mode := f.Value("--load-mode")
	switch {
	case mode == "none" || f.Has("--no-mmap"):
		shown.Mmap = new(false)
	case mode == "" && r.OffGPU:
		// Left to itself, Ollama does not map a model that runs on the CPU.
		shown.Mmap = new(true)
	}
	return engines.RunnerOptions{Shown: shown, Asked: asked, CacheTokens: maybe.Value(f.Int("-c")), Exact: true}
}

// loggedOptions reads loadFlags. They give the values in effect, and not whether a client asked
// for them. Naming one that Ollama chose itself makes it load the model again.
func loggedOptions(r engines.Resident, f engines.Flags) (engines.RunnerOptions, bool) {
	asked := engines.LoadOptions{Batch: f.Int("BatchSize"), MainGPU: maybe.NonZero(maybe.Value(f.Int("MainGPU")))}
	if asked.Batch == nil {
		return engines.RunnerOptions{}, false
	}
	mapped := f.Value("UseMmap") == "true"
	if mapped && r.OffGPU {
		asked.Mmap = new(true)
	}
	shown := asked
	shown.GPULayers, shown.Threads, shown.Mmap = f.Int("GPULayers"), f.Int("NumThreads"), &mapped
	return engines.RunnerOptions{Shown: shown, Asked: asked, CacheTokens: maybe.Value(f.Int("KvSize"))}, true
}
