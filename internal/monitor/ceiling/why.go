package ceiling

import (
	"cmp"
	"fmt"
	"slices"

	"llmtop/internal/engines/wording"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
)

const (
	// Where a bandwidth is not known, these say how reading time divides between devices.
	usualRAMGBs, usualGPUGBs = 50, 500
	// Even slow memory takes at most this many times as long as those. Any further time is not reading.
	slowestFactor = 10
)

// Pace is a model's speed over its last rounds of generating.
type Pace struct {
	// TokenSeconds is the time from one token of a stream to its next.
	TokenSeconds float64
	// PromptSeconds is the part of it in which the server computed other requests' prompts.
	PromptSeconds float64
	// CPUWait is the share of the time that the server was ready to run, and got no core.
	CPUWait float64
	// Thrashing is set while its weights are read from disk again and again.
	Thrashing bool
}

// Trace is all that goes into an answer to why a model is slow.
type Trace struct {
	Placement *Placement
	Speeds    Speeds
	Load      Load
	// Yield is the tokens that a stream gets from each step.
	Yield float64
	// Pace is nil until the model was seen to generate.
	Pace *Pace
	// RoughPlace and RoughSize are set where the placement, or the model's size, is an estimate.
	RoughPlace, RoughSize bool
	// Slower compares the pace with the model's past, where it was faster then.
	Slower string
	// IdleGPU is set where the model is in RAM beside a GPU that it could use.
	IdleGPU bool
	// Hindrance is what else is known to hold it back, such as heat.
	Hindrance string
	Words     wording.Words
}

// Cause is something that a token's time goes to.
type Cause string

// The causes.
const (
	GPUWeights   Cause = "gpu_weights"
	RAMWeights   Cause = "ram_weights"
	KVCache      Cause = "kv_cache"
	CPUWait      Cause = "cpu_wait"
	DiskWait     Cause = "disk_wait"
	OtherPrompts Cause = "other_prompts"
	Unexplained  Cause = "unexplained"
)

// Cost is one cause's part of a token's time.
type Cost struct {
	Cause Cause   `json:"cause"`
	Ms    float64 `json:"ms"`
	Share float64 `json:"share"`
	// Title names the cause for people, and Fix is the one change that does most about it.
	Title string `json:"title"`
	Fix   string `json:"fix"`
}

// Why is where a token's time goes.
type Why struct {
	// TokenMs is measured. It is nil if no generating was seen: the costs are then the least that the hardware allows.
	TokenMs *float64 `json:"token_ms"`
	Streams float64  `json:"streams"`
	// Depth is the tokens that a stream holds, on average.
	Depth *int64 `json:"depth"`
	// Costs has the largest first.
	Costs []Cost        `json:"costs"`
	Notes []sample.Note `json:"notes"`
}

// Why divides a token's time between its causes.
func (t *Trace) Why() Why {
	why := Why{Streams: rounded(t.Load.Streams), Costs: []Cost{}, Notes: []sample.Note{}}
	note := func(code sample.NoteCode, message string) {
		why.Notes = append(why.Notes, sample.Note{Code: code, Message: message})
	}
	if len(t.Load.Depths) > 0 {
		why.Depth = new(int64)
		for _, depth := range t.Load.Depths {
			*why.Depth += depth / int64(len(t.Load.Depths))
		}
	}
	step := t.Placement.Step(t.Load, t.Speeds)
	if !step.Timed {
		note(sample.NoteNoBandwidth, "A bandwidth is not known, so the times of weights and cache are upper bounds: run "+t.measureCommand()+".")
	}
	if t.Slower != "" {
		note(sample.NoteSlower, t.Slower)
	}
	if t.RoughPlace || t.RoughSize {
		note(sample.NoteAssumed, "Where the weights are, or their size, is an estimate.")
	}
	var seconds map[Cause]float64
	switch {
	case t.Pace != nil:
		why.TokenMs = new(rounded(1000 * t.Pace.TokenSeconds))
		seconds = t.divide(step)
	case step.Timed:
		note(sample.NoteNotGenerating, "It was not seen to generate, so these are the least times that the hardware allows.")
		seconds = t.reading(step, 1/t.Yield)
	default:
		note(sample.NoteNotGenerating, "It was not seen to generate: ask again during a reply.")
	}
	if t.Pace != nil && why.Depth == nil {
		note(sample.NoteWeightsOnly, "The depth of its context was not seen, so the KV cache's time is not told apart.")
	}
	why.Costs = t.costs(seconds, why.Depth, step.Timed)
	return why
}

func (t *Trace) reading(step Step, scale float64) map[Cause]float64 {
	return map[Cause]float64{
		GPUWeights: scale * step.GPUWeights,
		RAMWeights: scale * step.RAMWeights,
		KVCache:    scale * (step.GPUCache + step.RAMCache),
	}
}

// divide takes what was measured from the token's time first, and then what reading memory must take.
func (t *Trace) divide(step Step) map[Cause]float64 {
	pace := t.Pace
	prompts := min(pace.PromptSeconds, pace.TokenSeconds)
	waiting := (pace.TokenSeconds - prompts) * min(1, pace.CPUWait)
	running := pace.TokenSeconds - prompts - waiting

	// On a CPU each query head goes through its keys by itself, so the cache takes longer than one reading of it.
	rereads := max(1, size(t.Placement.Model.Shape.HeadsPerKey))
	measured := step.Timed
	if !measured {
		step = t.Placement.Step(t.Load, t.usualSpeeds())
		step.RAMCache *= rereads
	}
	scale := 1 / t.Yield
	if !measured {
		scale *= slowestFactor
	}
	// A model that fits the processor's cache runs faster than its memory.
	scale = min(scale, running/max(step.Seconds(), 1e-12))
	seconds := t.reading(step, scale)
	rest := max(0, running-scale*step.Seconds())
	if measured {
		attention := min(rest, scale*step.RAMCache*(rereads-1))
		seconds[KVCache] += attention
		rest -= attention
	}
	seconds[OtherPrompts], seconds[CPUWait] = prompts, waiting
	switch {
	case pace.Thrashing && !measured: // the disk is many times slower than RAM
		seconds[DiskWait], seconds[RAMWeights] = seconds[RAMWeights]+rest, 0
	case pace.Thrashing:
		seconds[DiskWait] = rest
	default:
		seconds[Unexplained] = rest
	}
	return seconds
}

func (t *Trace) usualSpeeds() Speeds {
	speeds := Speeds{RAM: cmp.Or(t.Speeds.RAM, usualRAMGBs), GPUs: make([]float64, len(t.Placement.GPUs))}
	copy(speeds.GPUs, t.Speeds.GPUs)
	for i, gbs := range speeds.GPUs {
		speeds.GPUs[i] = cmp.Or(gbs, usualGPUGBs)
	}
	return speeds
}

// measureCommand measures the bandwidth that is missing.
func (t *Trace) measureCommand() string {
	if t.Placement.RAM.Read() && t.Speeds.RAM <= 0 {
		return "llmtop bandwidth --device cpu"
	}
	return "llmtop bandwidth"
}

// costs leaves out what would show as 0%. Unless timed is set, the times of weights and cache are
// upper bounds. A small one is then kept, as it rules that cause out.
func (t *Trace) costs(seconds map[Cause]float64, depth *int64, timed bool) []Cost {
	const leastShare = 0.005
	var total float64
	for _, s := range seconds {
		total += s
	}
	costs := []Cost{}
	for _, cause := range []Cause{GPUWeights, RAMWeights, KVCache, CPUWait, DiskWait, OtherPrompts, Unexplained} {
		reads := cause == GPUWeights || cause == RAMWeights || cause == KVCache
		upperBound := reads && !timed
		negligible := seconds[cause] < leastShare*total && !upperBound
		if seconds[cause] <= 0 || negligible {
			continue
		}
		cost := Cost{Cause: cause, Ms: rounded(1000 * seconds[cause]), Share: rounded(seconds[cause] / total)}
		cost.Title, cost.Fix = t.describe(cause, depth)
		if upperBound {
			cost.Title += " (at most)"
		}
		if upperBound && t.onlySmallerHelps(cause) {
			cost.Fix = "This can be computing as well as reading: run " + t.measureCommand() + " to tell them apart."
		}
		costs = append(costs, cost)
	}
	slices.SortStableFunc(costs, func(a, b Cost) int { return cmp.Compare(b.Share, a.Share) })
	return costs
}

// onlySmallerHelps reports whether the advice for a cause is a smaller model. That costs
// quality, so it is given only where a bandwidth shows that the weights take the time.
func (t *Trace) onlySmallerHelps(cause Cause) bool {
	inRAMByChoice := t.Placement.GPUShare() == 0 && !t.IdleGPU
	if cause == RAMWeights {
		return inRAMByChoice
	}
	return cause == GPUWeights
}

func (t *Trace) describe(cause Cause, depth *int64) (title, fix string) {
	switch cause {
	case GPUWeights:
		return "weights on the GPU", "Use a smaller quant: the time falls with the size."
	case RAMWeights:
		return "weights in RAM", t.ramFix()
	case KVCache:
		title = "KV cache"
		if depth != nil {
			title = fmt.Sprintf("KV cache, %d tokens deep", *depth)
		}
		return title, t.cacheFix()
	case CPUWait:
		return "waiting for a CPU", "Stop what else uses its cores, raise its CPU limit, or give it no more threads than it has cores."
	case DiskWait:
		return "waiting for the disk", "Give it enough RAM to hold its weights, or use a smaller quant."
	case OtherPrompts:
		return "other callers' prompts", "Keep the start of each prompt the same so that it is cached, or send long prompts to another server."
	}
	if t.Hindrance != "" {
		return "unexplained", t.Hindrance
	}
	if t.Placement.RAM.Read() {
		return "unexplained", "Computing, mostly: try other numbers of threads, with llmtop bench --vary."
	}
	return "unexplained", "Computing and the server's own work: try a newer build, and compare with llmtop bench."
}

func (t *Trace) ramFix() string {
	share := t.Placement.GPUShare()
	switch {
	case t.IdleGPU:
		return "A GPU is there and unused: check that the server is built for it and, in a container, is given it."
	case share == 0:
		return "Use a smaller quant or a mixture of experts: the time falls with the bytes read."
	}
	return fmt.Sprintf("%s of the weights have spilled from the GPU: make room with a smaller context%s or quant. llmtop fit shows what fits.",
		format.Fraction(1-share), inBrackets(t.Words.Context))
}

func (t *Trace) cacheFix() string {
	settings := t.Placement.Model.Settings
	keyBytes, _ := numberBytes(settings.CacheTypeK)
	switch {
	case settings.Layout.CacheInRAM && len(t.Placement.GPUs) > 0:
		return "The cache is kept in RAM by a setting: let it go to the GPU."
	case keyBytes >= 2 && len(t.Placement.GPUs) > 0:
		return "Halve it with an 8-bit cache" + inBrackets(t.Words.HalveKV) + ", or keep conversations shorter."
	}
	return "Keep conversations shorter: each token reads all that came before it."
}

func inBrackets(name string) string {
	if name == "" {
		return ""
	}
	return " (" + name + ")"
}
