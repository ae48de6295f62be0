package monitor

import "slices"

// Figure is the JSON key of a figure that can be an estimate.
type Figure string

// A server's figures. A request has decode_tok_s, prompt_tok_s and prompt_tokens too.
const (
	FigureDecodeTokS       Figure = "decode_tok_s"
	FigureStreamTokS       Figure = "stream_tok_s"
	FigurePromptTokS       Figure = "prompt_tok_s"
	FigureGeneratedTokens  Figure = "generated_tokens"
	FigurePromptTokens     Figure = "prompt_tokens"
	FigureSlotsBusy        Figure = "slots_busy"
	FigureQueued           Figure = "queued"
	FigureKVUsed           Figure = "kv_cache_used"
	FigureGPUShare         Figure = "gpu_share"
	FigureGPUMemoryBytes   Figure = "gpu_memory_bytes"
	FigureTokensPerJoule   Figure = "tokens_per_joule"
	FigureContextRoom      Figure = "context_room_tokens"
	FigureCeilingTokS      Figure = "ceiling_tok_s"
	FigureCeilingUsed      Figure = "ceiling_used"
	FigureStepBytes        Figure = "step_bytes"
	FigureBandwidthUsedGBs Figure = "bandwidth_used_gbs"
)

// A request's figures.
const (
	FigureTTFTMs         Figure = "ttft_ms"
	FigureQueueMs        Figure = "queue_ms"
	FigureTotalMs        Figure = "total_ms"
	FigureCachedTokens   Figure = "cached_tokens"
	FigureGenTokens      Figure = "gen_tokens"
	FigurePromptProgress Figure = "prompt_progress"
	FigureSecondsLeft    Figure = "seconds_left"
	FigureContextUsed    Figure = "context_used"
)

func (e *Server) estimate(figure Figure, is bool) {
	if is {
		e.Estimated = append(e.Estimated, figure)
	}
}

func (r *Request) estimate(figure Figure, is bool) {
	if is {
		r.Estimated = append(r.Estimated, figure)
	}
}

func (r *Request) estimateOnce(figure Figure, value *float64) {
	r.estimate(figure, value != nil && !slices.Contains(r.Estimated, figure))
}
