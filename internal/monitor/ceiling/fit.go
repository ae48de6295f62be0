package ceiling

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
)

const (
	// A server that fits itself leaves this much free, and keeps at least this context.
	defaultMarginMiB = 1024
	leastAutoContext = 4096
	// Servers usually reach between these shares of the ceiling.
	lowReach, highReach = 0.5, 0.85
)

// Question asks whether a model fits a machine.
type Question struct {
	Shape    *sample.Shape
	Settings sample.Settings
	Machine  Machine
}

// With is the same question after a change of settings.
func (q Question) With(c sample.Change) Question {
	q.Settings = q.Settings.With(c)
	return q
}

// Fit is the answer. All of it is a forecast.
type Fit struct {
	Fits bool `json:"fits"`
	// TotalBytes is the peak over all devices with a full context, before any prompt cache.
	TotalBytes int64 `json:"total_bytes"`
	// PromptCacheBytes is the RAM that saved prompts can take on top of that; nil if they have no bound.
	PromptCacheBytes *int64 `json:"prompt_cache_bytes"`
	// CheckpointBytes is the same for copies of sliding windows and recurrent state.
	CheckpointBytes int64 `json:"checkpoint_bytes"`
	// Devices has the GPUs, and RAM last.
	Devices []Use `json:"devices"`

	// Context, which is for all slots together, and the offload are as given, or as the server would choose them.
	Context           int64   `json:"context"`
	CacheType         string  `json:"cache_type"`
	GPULayers         int64   `json:"gpu_layers"`
	Layers            int64   `json:"layers"`
	ExpertLayersInRAM int64   `json:"expert_layers_in_ram"`
	GPUShare          float64 `json:"gpu_share"`
	// ContextParts is how many equal parts the context is cut into. One request gets one of them.
	ContextParts int64 `json:"context_parts"`
	// MaxContext is the largest that fits with that offload, up to what the model was trained for; zero if none does.
	MaxContext int64 `json:"max_context"`

	// The speeds are one stream's, at the start of a context. ExpectedTokS is the ceiling times the share of it
	// that this machine has reached. Where nothing has run here yet, it is the middle of ExpectedRange.
	CeilingTokS   *float64    `json:"ceiling_tok_s"`
	ExpectedTokS  *float64    `json:"expected_tok_s"`
	ExpectedRange *[2]float64 `json:"expected_range_tok_s"`
	// FullTokS is ExpectedTokS at the end of a full context.
	FullTokS *float64 `json:"expected_full_tok_s"`

	Notes []sample.Note `json:"notes"`

	// checkpoints is how many each slot may keep.
	checkpoints int64
}

// trial is a Question with its model built and its GPUs chosen.
type trial struct {
	*Model
	machine Machine
	gpus    []Device
	split   []float64
}

func (q Question) trial() trial {
	t := trial{Model: New(q.Shape, q.Settings), machine: q.Machine}
	t.gpus, t.split = t.chosenGPUs(q.Machine)
	return t
}

func (t trial) uses(p *Placement, context int64) []Use { return p.uses(t.machine.RAM, t.gpus, context) }

// longest is the context at which each slot has all that the model was trained for.
func (t trial) longest() int64 {
	const unknown = 1 << 17
	return min(cmp.Or(t.Trained(), unknown), 1<<32) * t.Pools()
}

// largestContext is the largest up to most for which the uses are good; zero if there is none.
func (t trial) largestContext(p *Placement, most int64, good func([]Use) bool) int64 {
	step := contextStep * t.Pools()
	if good(t.uses(p, most)) {
		return most
	}
	steps := sort.Search(int(most/step), func(i int) bool { return !good(t.uses(p, int64(i+1)*step)) })
	return int64(steps) * step
}

// largestOffload is nil if the uses are good for none.
func (t trial) largestOffload(context int64, good func([]Use) bool) *Placement {
	for _, o := range t.Offloads(t.Asked(t.split), true) {
		p := t.Place(o)
		if good(t.uses(p, context)) {
			return p
		}
	}
	return nil
}

// settle chooses what the flags leave open, as llama-server does: it first shortens the context, and then moves weights to RAM.
func (t trial) settle() (p *Placement, context int64) {
	p = t.Place(t.Asked(t.split))
	margin := t.margin()
	roomy := func(uses []Use) bool {
		if len(t.gpus) > 0 {
			return leaves(uses[:len(t.gpus)], margin)
		}
		// Of RAM it knows only the machine's total: not what is free, and no container's limit.
		return uses[0].Bytes()+margin <= max(t.machine.HostBytes, t.machine.RAM.TotalBytes)
	}
	context = maybe.Value(t.Settings.Context)
	if context <= 0 {
		context = t.longest() / t.Pools()
		if t.Settings.Layout.AutoFit && t.Settings.Context == nil {
			context = max(t.largestContext(p, context, roomy), min(context, leastAutoContext))
		}
	}
	if t.Chooses() && len(t.gpus) > 0 {
		p = cmp.Or(t.largestOffload(context, roomy), p)
	}
	return p, context
}

func fits(uses []Use) bool { return leaves(uses, 0) }

// Fit answers the question.
func (q Question) Fit() Fit {
	t := q.trial()
	p, context := t.settle()
	f := Fit{
		Devices:         t.uses(p, context),
		CheckpointBytes: whole(p.checkpoints()),
		checkpoints:     q.Settings.Layout.Checkpoints,
		Context:         context,
		ContextParts:    t.Pools(),
		CacheType:       cacheType(q.Settings),
		Layers:          t.Layers(),
		MaxContext:      t.largestContext(p, t.longest(), fits),
		Notes:           []sample.Note{},
	}
	f.Fits = fits(f.Devices)
	for _, u := range f.Devices {
		f.TotalBytes += u.Bytes()
	}
	if !math.IsInf(t.promptCache(), 1) {
		f.PromptCacheBytes = new(whole(t.promptCache()))
	}
	if len(t.gpus) > 0 {
		f.GPULayers, f.GPUShare = p.Offload.GPULayers, rounded(p.GPUShare())
	}
	if f.GPULayers > 0 {
		f.ExpertLayersInRAM = min(p.Offload.ExpertLayersInRAM, t.Layers()-1)
	}
	t.expect(&f, p)
	t.warn(&f, p)
	return f
}

// cacheType is "q8_0/f16" where keys and values differ.
func cacheType(s sample.Settings) string {
	keys, values := cmp.Or(s.CacheTypeK, "f16"), cmp.Or(s.CacheTypeV, "f16")
	if keys == values {
		return keys
	}
	return keys + "/" + values
}

// Narrow reports whether it fits with so little to spare that the forecast's usual error would decide.
func (f Fit) Narrow() bool {
	const usualError = 0.05
	return f.Fits && slices.ContainsFunc(f.Devices, func(u Use) bool { return float64(u.FreeBytes) < usualError*float64(u.Bytes()) })
}

func rounded(v float64) float64 { return math.Round(v*1000) / 1000 }

func (t trial) expect(f *Fit, p *Placement) {
	speeds := Speeds{RAM: t.machine.RAM.GBs}
	for _, g := range t.gpus {
		speeds.GPUs = append(speeds.GPUs, g.GBs)
	}
	empty := p.Step(Load{Streams: 1}, speeds)
	if !empty.Timed || empty.Seconds() <= 0 {
		f.note(sample.NoteNoBandwidth, "%s", t.askForBandwidth(p))
		return
	}
	ceiling := 1 / empty.Seconds()
	reach := t.machine.reach(p.RAM.Read(), empty.Bytes)
	if reach <= 0 {
		reach = (lowReach + highReach) / 2
		f.ExpectedRange = &[2]float64{rounded(lowReach * ceiling), rounded(highReach * ceiling)}
	}
	full := p.Step(Load{Streams: 1, Depths: []int64{f.Context / t.Pools()}}, speeds)
	f.CeilingTokS = new(rounded(ceiling))
	f.ExpectedTokS = new(rounded(reach * ceiling))
	f.FullTokS = new(rounded(reach / full.Seconds()))
}

func (t trial) askForBandwidth(p *Placement) string {
	ramMissing := p.RAM.Read() && t.machine.RAM.GBs <= 0
	switch {
	case ramMissing && len(t.machine.GPUs) > 0:
		return "Run llmtop bandwidth --device cpu for an expected speed: a part is read from RAM, and --bandwidth is only the GPUs'."
	case ramMissing:
		return "Run llmtop bandwidth --device cpu for an expected speed, or pass --bandwidth GBS."
	}
	return "For an expected speed, pass the GPU's --bandwidth GBS or, if it is in this machine, run llmtop bandwidth."
}

// margin is what a server that fits itself leaves free on each device.
func (t trial) margin() int64 {
	return max(0, min(maybe.Or(t.Settings.Layout.MarginMiB, defaultMarginMiB), 1<<30)) * mib
}

func (f *Fit) note(code sample.NoteCode, format string, args ...any) {
	f.Notes = append(f.Notes, sample.Note{Code: code, Message: fmt.Sprintf(format, args...)})
}

// RAM is the last of the devices.
func (f Fit) RAM() Use { return f.Devices[len(f.Devices)-1] }

func (t trial) warn(f *Fit, p *Placement) {
	if f.Narrow() {
		f.note(sample.NoteAssumed, "It fits only narrowly, and the forecast can be a tenth off.")
	}
	left := f.RAM().FreeBytes
	switch {
	case !f.Fits:
	case f.PromptCacheBytes == nil:
		f.note(sample.NotePromptCache, "The prompt cache has no bound, and %s of RAM are left.", format.Size(left))
	case *f.PromptCacheBytes > left:
		f.note(sample.NotePromptCache, "The prompt cache can grow to %s, but only %s of RAM are left.",
			format.Size(*f.PromptCacheBytes), format.Size(left))
	case *f.PromptCacheBytes+f.CheckpointBytes > left:
		f.note(sample.NotePromptCache, "Context checkpoints can take %s beside a prompt cache of %s, but only %s of RAM are left.",
			format.Size(f.CheckpointBytes), format.Size(*f.PromptCacheBytes), format.Size(left))
	}
	if t.Chooses() && len(t.gpus) > 0 && f.GPUShare < 1 {
		f.note(sample.NoteCPUSpill, "The server will keep %s of the weights in RAM, which slows every token. "+
			"Unless -ngl is given, it leaves %s free on each GPU.", format.Fraction(1-f.GPUShare), format.Size(t.margin()))
	}
	if len(t.machine.GPUs) == 0 && maybe.Value(t.Settings.GPULayers) > 0 {
		f.note(sample.NoteAssumed, "There is no GPU here, so -ngl does nothing: --vram SIZE plans for one.")
	}
	if t.Settings.Context == nil && f.Context < t.Trained() {
		f.note(sample.NoteAssumed, "With no context given, the server shortens it from %d tokens to what it finds room for.", t.Trained())
	}
	if t.repacks() && p.RAM.Read() && f.Fits {
		f.note(sample.NoteRepacked, "The server can copy these weights into a faster layout. top then shows up to %s more: "+
			"the file's own pages, which the kernel drops when it needs the room.", format.Size(f.RAM().WeightsBytes))
	}
	if t.Trained() > 0 && f.Context > t.longest() {
		f.note(sample.NoteAssumed, "The model was trained for %d tokens, and one request gets no more.", t.Trained())
	}
	for _, caveat := range t.caveats(p, f.Context) {
		f.note(sample.NoteAssumed, "%s", caveat)
	}
}

// repacks reports whether the weights are mapped, and of a type that a CPU computes from a copy.
func (t trial) repacks() bool {
	isType := func(name string) bool { return strings.HasPrefix(t.Shape.Quant, name) }
	return !t.Settings.NoMmap && slices.ContainsFunc([]string{"Q4_0", "Q4_K", "IQ4_NL", "MXFP4"}, isType)
}

// caveats are what makes a forecast less sure than usual.
func (t trial) caveats(p *Placement, context int64) []string {
	var caveats []string
	add := func(applies bool, caveat string) {
		if applies {
			caveats = append(caveats, caveat)
		}
	}
	cache := p.KV(&p.RAM, context)
	for i := range p.GPUs {
		cache += p.KV(&p.GPUs[i], context)
	}
	s := t.Shape
	add(cache == 0, "The KV cache is left out, as llmtop finds none in this model.")
	add(cache > 0 && s.Unfamiliar, fmt.Sprintf("The KV cache is a rough estimate, as llmtop does not know the architecture %q.", s.Architecture))
	add(t.masks() > 1, "The buffers are a rough estimate, as those of sparse attention differ from build to build.")
	add(t.hasProjector(), "The projector's buffers are a rough estimate, as they grow with the size of an image.")
	add(!t.FilesKnown(), "A projector, draft model or adapter is left out, as llmtop cannot read its file.")
	add(s.Assumed != "", "It is assumed that "+s.Assumed+".")
	add(t.Unplaced, "Some tensors are placed by a pattern that llmtop cannot follow, and are counted with their layers.")
	add(t.Settings.Layout.Remote, "Layers on other machines are counted as if they were here.")
	return caveats
}
