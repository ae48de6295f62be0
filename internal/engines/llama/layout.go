package llama

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"llmtop/internal/engines"
	"llmtop/internal/maybe"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// llama-server's defaults.
const (
	defaultCheckpoints = 32
	defaultDraftTokens = 3
)

// A command line with more than this many devices or overrides is not a real one.
const maxListed = 128

var (
	gpuLayersFlag = []string{"-ngl", "--gpu-layers", "--n-gpu-layers", "LLAMA_ARG_N_GPU_LAYERS"}
	draftFileFlag = []string{"-md", "--model-draft", "--spec-draft-model", "LLAMA_ARG_MODEL_DRAFT", "LLAMA_ARG_SPEC_DRAFT_MODEL"}
	draftRepoFlag = []string{"-hfd", "-hfrd", "--hf-repo-draft", "--spec-draft-hf", "LLAMA_ARG_HFD_REPO", "LLAMA_ARG_SPEC_DRAFT_HF_REPO"}
)

// readLayout reads the flags that place tensors and size buffers.
func readLayout(f engines.Flags, s *sample.Settings) {
	number := func(names ...string) int64 { return max(0, maybe.Value(f.Int(names...))) }
	devices := f.Value("-dev", "--device", "LLAMA_ARG_DEVICE")
	s.Layout = sample.Layout{
		AutoFit:           !isOff(f.Value("-fit", "--fit", "LLAMA_ARG_FIT")),
		MarginMiB:         f.Int("-fitt", "--fit-target", "LLAMA_ARG_FIT_TARGET"),
		NoGPU:             devices == "none",
		Split:             shares(f.Value("-ts", "--tensor-split", "LLAMA_ARG_TENSOR_SPLIT")),
		Remote:            f.Value("--rpc", "LLAMA_ARG_RPC") != "",
		Overrides:         overrides(f),
		ExpertLayersInRAM: number("-ncmoe", "--n-cpu-moe", "LLAMA_ARG_N_CPU_MOE"),
		DenseLayersInRAM:  number("-ncffn", "--n-cpu-ffn", "LLAMA_ARG_N_CPU_FFN"),
		ExpertCacheMiB:    number("--moe-cache-mib", "LLAMA_ARG_MOE_CACHE_MIB"),
		CacheInRAM:        f.Has("-nkvo", "--no-kv-offload", "LLAMA_ARG_NO_KV_OFFLOAD") || isOff(f.Value("LLAMA_ARG_KV_OFFLOAD")),
		FullWindow:        f.Has("--swa-full", "LLAMA_ARG_SWA_FULL"),
		NoFlashAttention:  isOff(f.Value("-fa", "--flash-attn", "LLAMA_ARG_FLASH_ATTN")),
		MicroBatch:        microBatch(f),
		PromptCache:       true,
		DraftsItself:      strings.Contains(f.Value("--spec-type", "LLAMA_ARG_SPEC_TYPE"), "mtp"),
	}
	readOtherFiles(f, &s.Layout)
	readStretch(f, &s.Layout)
	checkpoints := f.Int("-ctxcp", "--ctx-checkpoints", "--swa-checkpoints", "LLAMA_ARG_CTX_CHECKPOINTS")
	s.Layout.Checkpoints = maybe.Or(checkpoints, defaultCheckpoints)
	if s.Speculative {
		most := number("--spec-draft-n-max", "--draft-max", "--draft", "LLAMA_ARG_SPEC_DRAFT_N_MAX")
		s.Layout.DraftTokens = cmp.Or(most, defaultDraftTokens)
	}
	if f.Has("-cmoe", "--cpu-moe", "LLAMA_ARG_CPU_MOE") {
		s.Layout.ExpertLayersInRAM = sample.AllLayers
	}
	if f.Value(gpuLayersFlag...) == "all" {
		s.GPULayers = new(int64(sample.AllLayers))
	}
	for _, name := range commaList(devices) {
		index := deviceIndex(name)
		if index != nil {
			s.Layout.GPUs = append(s.Layout.GPUs, *index)
		}
	}
	if s.SplitMode == "none" {
		main := int(number("-mg", "--main-gpu", "LLAMA_ARG_MAIN_GPU"))
		if main < len(s.Layout.GPUs) {
			main = s.Layout.GPUs[main]
		}
		s.Layout.GPUs = []int{main}
	}
}

// readOtherFiles reads the flags for what is loaded beside the model.
func readOtherFiles(f engines.Flags, layout *sample.Layout) {
	files := sample.Files{
		Projector: f.Value("-mm", "--mmproj", "LLAMA_ARG_MMPROJ"),
		Draft:     f.Value(draftFileFlag...),
		Adapters:  commaList(f.Value("--lora")),
	}
	for _, scaled := range commaList(f.Value("--lora-scaled")) {
		path, _, _ := strings.Cut(scaled, ":")
		files.Adapters = append(files.Adapters, path)
	}
	// Ollama can name the model's own file as its projector, or as the one with its drafting layers.
	own := f.Value("-m", "--model")
	if files.Projector == own {
		files.Projector = ""
	}
	if files.Draft == own && layout.DraftsItself {
		files.Draft = ""
	}
	downloads := f.Value(draftRepoFlag...) != "" || f.Value("-mmu", "--mmproj-url", "LLAMA_ARG_MMPROJ_URL") != ""
	layout.OtherFiles = downloads || len(files.Paths()) > 0
	if layout.OtherFiles && !downloads {
		layout.Files = &files
	}
	offloaded, told := f.Switch([]string{"--mmproj-offload", "LLAMA_ARG_MMPROJ_OFFLOAD"}, []string{"--no-mmproj-offload"})
	layout.ProjectorInRAM = told && !offloaded
	layout.DraftCacheTypeK = text.Clean(f.Value("-ctkd", "--cache-type-k-draft", "--spec-draft-type-k"))
	layout.DraftCacheTypeV = text.Clean(f.Value("-ctvd", "--cache-type-v-draft", "--spec-draft-type-v"))
	layout.DraftGPULayers = f.Int("-ngld", "--gpu-layers-draft", "--n-gpu-layers-draft", "--spec-draft-ngl", "LLAMA_ARG_N_GPU_LAYERS_DRAFT")
}

var contextOverride = text.Pattern(`\.context_length=int:(\d{1,9})\b`)

// readStretch reads the flags that give a request more context than the model was trained for.
func readStretch(f engines.Flags, layout *sample.Layout) {
	scale, err := strconv.ParseFloat(f.Value("--rope-scale", "LLAMA_ARG_ROPE_SCALE"), 64)
	if err == nil && scale > 1 && scale < 1e4 {
		layout.RopeScale = scale
	}
	match := contextOverride().FindStringSubmatch(strings.Join(f.Args, " "))
	if match != nil {
		layout.TrainedContext, _ = strconv.ParseInt(match[1], 10, 64) // the pattern allows only digits
	}
}

func isOff(value string) bool {
	return slices.Contains([]string{"off", "0", "false", "disabled"}, value)
}

// microBatch is zero for the default. It is never more than the batch.
func microBatch(f engines.Flags) int64 {
	const usual = 512
	micro := max(0, maybe.Value(f.Int("-ub", "--ubatch-size", "LLAMA_ARG_UBATCH")))
	batch := maybe.Value(f.Int("-b", "--batch-size", "LLAMA_ARG_BATCH"))
	if batch > 0 && batch < cmp.Or(micro, usual) {
		return batch
	}
	return micro
}

func commaList(list string) []string {
	items := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
	return items[:min(len(items), maxListed)]
}

// shares reads "3,1" and "3/1".
func shares(list string) []float64 {
	var out []float64
	for _, item := range commaList(strings.ReplaceAll(list, "/", ",")) {
		share, err := strconv.ParseFloat(item, 64)
		plausible := share >= 0 && share < 1e15 // and not NaN
		if err != nil || !plausible {
			return nil
		}
		out = append(out, share)
	}
	return out
}

// overrides reads every -ot, as they add up. Each is a list of PATTERN=DEVICE.
func overrides(f engines.Flags) []sample.Override {
	lists := []string{f.Value("LLAMA_ARG_OVERRIDE_TENSOR")}
	for i := range f.Args {
		name, _, _ := strings.Cut(f.Args[i], "=")
		if name == "-ot" || strings.ReplaceAll(name, "_", "-") == "--override-tensor" {
			one := engines.Flags{Args: f.Args[i:min(i+2, len(f.Args))]}
			lists = append(lists, one.Value("-ot", "--override-tensor"))
		}
	}
	var out []sample.Override
	for _, item := range commaList(strings.Join(lists, ",")) {
		pattern, device, found := strings.Cut(item, "=")
		if found {
			out = append(out, sample.Override{Pattern: text.Clean(pattern), GPU: deviceIndex(device)})
		}
	}
	return out
}

// deviceIndex is 1 for "CUDA1" or "Vulkan1", and nil for "CPU" or "CUDA_Host".
func deviceIndex(name string) *int {
	if name == "Metal" {
		return new(0)
	}
	digits := name[len(strings.TrimRight(name, "0123456789")):]
	index, err := strconv.Atoi(digits)
	if err != nil {
		return nil
	}
	return &index
}
