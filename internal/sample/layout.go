package sample

import "slices"

// Layout is the settings that decide where a model's tensors go, and how large
// its buffers are. The zero value is a server's defaults.
type Layout struct {
	// AutoFit is set where the server fills its GPUs by itself, and moves experts out first.
	AutoFit bool `json:"auto_fit,omitempty"`
	// MarginMiB is what it then leaves free on each device.
	MarginMiB *int64 `json:"margin_mib,omitempty"`
	// NoGPU is set where it was told to use none.
	NoGPU bool `json:"no_gpu,omitempty"`
	// GPUs are the ones that it was told to use, by its own numbering, and Split their shares of the layers.
	GPUs  []int     `json:"gpus,omitempty"`
	Split []float64 `json:"split,omitempty"`
	// Remote is set where some layers run on other machines.
	Remote bool `json:"remote,omitempty"`
	// Overrides place tensors by name. The first that matches wins.
	Overrides []Override `json:"overrides,omitempty"`
	// ExpertLayersInRAM keeps the experts of that many of the first layers in RAM,
	// and DenseLayersInRAM their plain feed-forward weights.
	ExpertLayersInRAM int64 `json:"expert_layers_in_ram,omitempty"`
	DenseLayersInRAM  int64 `json:"dense_layers_in_ram,omitempty"`
	// ExpertCacheMiB is GPU memory that holds copies of the experts in RAM.
	ExpertCacheMiB int64 `json:"expert_cache_mib,omitempty"`

	CacheInRAM bool `json:"cache_in_ram,omitempty"`
	// FullWindow gives sliding-window layers a cache for the whole context.
	FullWindow       bool `json:"full_window,omitempty"`
	NoFlashAttention bool `json:"no_flash_attention,omitempty"`
	// RopeScale stretches the context that the model was trained for, and TrainedContext replaces it.
	RopeScale      float64 `json:"rope_scale,omitempty"`
	TrainedContext int64   `json:"trained_context,omitempty"`
	// MicroBatch is the most tokens computed at once.
	MicroBatch int64 `json:"micro_batch,omitempty"`
	// PromptCache is set for a server that keeps past prompts in RAM, up to Settings.CacheRAMMiB.
	PromptCache bool `json:"prompt_cache,omitempty"`
	// Checkpoints is how many copies of a slot's window and recurrent state it may keep in RAM.
	Checkpoints int64 `json:"checkpoints,omitempty"`
	// OtherFiles is set where a projector, a draft model or an adapter is loaded from a file of its own.
	OtherFiles bool `json:"other_files,omitempty"`
	// Files are their paths, and are never recorded. It is nil where the server downloads one.
	Files *Files `json:"-"`
	// ProjectorInRAM is set where the projector is kept off the GPU.
	ProjectorInRAM bool `json:"projector_in_ram,omitempty"`
	// A draft model has cache types and an offload of its own.
	DraftCacheTypeK string `json:"draft_cache_type_k,omitempty"`
	DraftCacheTypeV string `json:"draft_cache_type_v,omitempty"`
	DraftGPULayers  *int64 `json:"draft_gpu_layers,omitempty"`
	// DraftsItself is set where the model's own drafting layers are in use.
	DraftsItself bool `json:"drafts_itself,omitempty"`
	// DraftTokens is the most that it drafts in a step.
	DraftTokens int64 `json:"draft_tokens,omitempty"`
}

// Files are the paths of what is loaded beside a model.
type Files struct {
	// Projector lets the model see or hear, and Draft is a smaller model that guesses its next tokens.
	Projector, Draft string
	Adapters         []string
}

// Paths lists them all.
func (f *Files) Paths() []string {
	if f == nil {
		return nil
	}
	paths := append([]string{f.Projector, f.Draft}, f.Adapters...)
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// AllLayers stands for every layer, in a count of layers.
const AllLayers = 999

// Override places the tensors whose names match a regular expression.
type Override struct {
	Pattern string `json:"pattern"`
	// GPU is by the server's own numbering; nil for RAM.
	GPU *int `json:"gpu,omitempty"`
}

// Change is settings to try in place of a server's own. What is zero or nil stays as it is.
type Change struct {
	// Context is for all slots together.
	Context           int64  `json:"context,omitempty"`
	CacheType         string `json:"cache_type,omitempty"`
	GPULayers         *int64 `json:"gpu_layers,omitempty"`
	ExpertLayersInRAM *int64 `json:"expert_layers_in_ram,omitempty"`
	PromptCacheMiB    *int64 `json:"prompt_cache_mib,omitempty"`
	Checkpoints       *int64 `json:"checkpoints,omitempty"`
}

// With returns the settings after a change. Their Flags stay the old ones.
func (s Settings) With(c Change) Settings {
	if c.Context > 0 {
		s.Context = &c.Context
	}
	if c.CacheType != "" {
		s.CacheTypeK, s.CacheTypeV = c.CacheType, c.CacheType
	}
	if c.GPULayers != nil {
		s.GPULayers = c.GPULayers
	}
	if c.ExpertLayersInRAM != nil {
		s.Layout.ExpertLayersInRAM = *c.ExpertLayersInRAM
	}
	if c.PromptCacheMiB != nil {
		s.CacheRAMMiB = c.PromptCacheMiB
	}
	if c.Checkpoints != nil {
		s.Layout.Checkpoints = *c.Checkpoints
	}
	return s
}
