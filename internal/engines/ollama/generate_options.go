package ollama

import "llmtop/internal/engines"

// Options reads the command line of a runner. From 0.30 that is a llama-server, with a
// flag for each option that differs from llama.cpp's default. Older runners have none.
func (*driver) Options(r engines.Resident, flags []string) (engines.LoadOptions, bool) {
	f := engines.Flags{Args: flags}
	if f.Int("-c") == nil {
		return engines.LoadOptions{}, false
	}
	options := engines.LoadOptions{
		GPULayers: f.Int("-ngl"), MainGPU: f.Int("--main-gpu"), Threads: f.Int("-t"),
		Drafts: f.Int("--spec-draft-n-max"), Batch: f.Int("-b"),
	}
	mode := f.Value("--load-mode")
	switch {
	case mode == "none" || f.Has("--no-mmap"):
		options.Mmap = new(false)
	case mode == "" && r.OffGPU:
		// Left to itself, Ollama does not map a model that runs on the CPU.
		options.Mmap = new(true)
	}
	return options, true
}
