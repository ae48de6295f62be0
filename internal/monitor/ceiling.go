package monitor

import (
	"cmp"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/sample"
)

// The figures of this file and memory.go that can be estimates.
const (
	FigureMemory         Figure = "memory"
	FigureMaxContext     Figure = "max_context_tokens"
	FigureCeilingAllTokS Figure = "ceiling_all_tok_s"
)

// ceilingState is what a model's ceiling and verdict keep between rounds.
type ceilingState struct {
	placer placer
	// asked is where the settings alone would put the model.
	asked *ceiling.Placement
	// gpus are those that it was on at the last snapshot.
	gpus []ceiling.Device
	// wasResident is set once its weights were seen in RAM. The kernel can drop them while it idles.
	wasResident bool
	// depthShown is set once the server has told how deep a context is.
	depthShown bool
	// loaded and context are as of the last round.
	loaded  bool
	context int64
	// offGPURounds counts those in a row in which it was in RAM beside a usable GPU.
	offGPURounds int
	pace         pace
}

func (c *ceilingState) askedOver(model *ceiling.Model, split []float64) *ceiling.Placement {
	if c.asked == nil || c.asked.Model != model || !slices.Equal(c.asked.Offload.Split, split) {
		c.asked = model.Place(model.Asked(split))
	}
	return c.asked
}

func (m *model) worked() bool { return m.meter.shown.worked }

// sized reports whether the model is loaded, and its size known.
func (m *model) sized() bool {
	return m != nil && m.Health == sample.Ready && m.shape != nil && m.shape.Problem == "" && m.shape.DenseBytes > 0
}

func (s *server) closeCeiling(m *model) {
	if m.meter.last != nil && anyHeld(m.meter.last.Slots) {
		m.ceiling.depthShown = true
	}
	s.countLoads(m)
	s.closeOffGPU(m)
	s.closePace(m)
}

// describeCeiling runs last on each entry; the model is nil where the entry has none.
func (s *server) describeCeiling(m *model, e *Server) {
	e.Memory = []ceiling.Holding{}
	var p placement
	var held []holding
	hasProcesses := m != nil || len(s.models) == 0
	if s.found.Local && hasProcesses {
		held = s.holdings(m)
	}
	if m != nil && m.Settings != nil {
		e.SharedPool = &m.Settings.SharedPool
	}
	switch {
	case m.sized():
		p = placement{problem: "its process is not on this machine, so use ssh://HOST or pass --bandwidth"}
		if s.found.Local {
			p = s.place(m, held)
		}
		s.describeMemory(m, p, e)
		s.describeSpeed(m, p, e)
	case m != nil && m.Health == sample.Ready && m.shape != nil:
		e.note(sample.NoteNoCeiling, "No ceiling: "+cmp.Or(m.shape.Problem, "the model's size is not known")+".")
	}
	s.describeGPUUse(m, held, p, e)
	e.Verdict = s.verdict(m, p, e)
}

func (e *Server) note(code sample.NoteCode, message string) {
	e.Notes = append(e.Notes, sample.Note{Code: code, Message: message})
}

func (s *server) describeSpeed(m *model, p placement, e *Server) {
	drafts := m.drafting()
	depths, deep := m.depths(e.Slots)
	one := ceiling.Load{Streams: 1, Depths: depths, Drafts: drafts.tokens}
	placed := cmp.Or(p.Placement, m.placer().inRAM)
	roughSize := m.shape.Estimated || m.shape.Assumed != ""
	e.StepBytes = new(int64(min(placed.Step(one, ceiling.Speeds{}).Bytes+0.5, 1<<60)))
	e.estimate(FigureStepBytes, roughSize || drafts.tokens > 0)

	var b bandwidths
	switch {
	case p.Placement != nil:
		b = s.bandwidths(p)
		e.Trace = s.trace(m, p, b.Speeds)
		if e.Fit != nil && !b.busy {
			e.Fit.Machine.Reached = m.reached(e.Trace, e)
		}
	case s.byFlag(m, e):
		b.RAM = b.add(s.host.bandwidth(nil, true))
	default:
		b.missing = newNote(sample.NoteNoCeiling, "No ceiling: %s.", p.problem)
	}
	if b.missing != nil {
		e.Notes = append(e.Notes, *b.missing)
		return
	}
	e.CeilingTokS = ratio(drafts.yield, placed.Step(one, b.Speeds).Seconds())
	e.CeilingSource = &b.source
	streams, pace := m.batch(e)
	all := placed.Step(ceiling.Load{Streams: streams, Depths: depths, Drafts: drafts.tokens}, b.Speeds)
	e.BandwidthGBs = ratio(all.Bytes, all.Seconds()*1e9)
	e.CeilingAllTokS = e.CeilingTokS
	if pace > 0 {
		e.CeilingAllTokS = ratio(streams*drafts.yield, all.Seconds())
	}
	if e.DecodeTokS != nil {
		e.CeilingUsed = ratio(pace*all.Seconds(), drafts.yield)
		e.BandwidthUsedGBs = ratio(pace*all.Bytes, drafts.yield*1e9)
	}

	guessed := roughSize || p.guessed || drafts.on || b.busy
	randomExperts := streams > 1 && placed.Model.HasExperts()
	e.estimate(FigureCeilingTokS, guessed)
	e.estimate(FigureCeilingAllTokS, guessed || randomExperts)
	guessed = guessed || randomExperts || slices.Contains(e.Estimated, FigureDecodeTokS)
	e.estimate(FigureCeilingUsed, guessed && e.CeilingUsed != nil)
	e.estimate(FigureBandwidthUsedGBs, guessed && e.CeilingUsed != nil)
	m.noteCaveats(e, b, drafts, deep)
}

func (m *model) noteCaveats(e *Server, b bandwidths, drafts drafting, deep bool) {
	if b.busy {
		e.note(sample.NoteMeasuredBusy, "The ceiling is too low, as the machine was busy when it was measured: measure again.")
	}
	recurrent := slices.ContainsFunc(m.shape.Kinds, func(k sample.LayerKind) bool { return k.State > 0 })
	switch {
	case m.shape.Estimated:
		e.note(sample.NoteWeightsOnly, "The ceiling counts the model's whole size, as its tensors cannot be read.")
	case e.KVBytesPerToken == nil && !recurrent:
		e.note(sample.NoteWeightsOnly, "The ceiling counts weights only: llmtop cannot size this model's KV cache.")
	case e.KVBytesPerToken != nil && !deep:
		e.note(sample.NoteWeightsOnly, "The ceiling counts weights only: the context's depth is not known.")
	}
	if m.shape.Assumed != "" {
		e.note(sample.NoteAssumed, "The ceiling assumes that "+m.shape.Assumed+".")
	}
	if drafts.on && drafts.yield == 1 {
		e.note(sample.NoteSpeculative, "Speculative decoding can pass the ceiling.")
	}
}

// depths are the tokens that the generating streams hold; none if any is not known.
func (m *model) depths(slots []Slot) (depths []int64, known bool) {
	for _, slot := range slots {
		if slot.Phase != PhaseDecode {
			continue
		}
		if slot.HeldTokens == nil {
			return nil, false
		}
		depths = append(depths, *slot.HeldTokens)
	}
	return depths, m.ceiling.depthShown
}

// batch is how many streams shared each step, and the tokens a second of each.
func (m *model) batch(e *Server) (streams, pace float64) {
	total := maybe.Value(e.DecodeTokS)
	if total > 0 && maybe.Value(e.StreamTokS) > 0 {
		streams = max(1, total / *e.StreamTokS)
		// The speed of a reply that has just ended is its mean, which can be far below its pace in this round.
		for _, most := range []int64{m.meter.shown.ran, maybe.Value(e.SlotsTotal)} {
			if most > 0 {
				streams = min(streams, float64(most))
			}
		}
		return streams, total / streams
	}
	streams = float64(max(1, maybe.Value(e.SlotsBusy)))
	return streams, total / streams
}

// drafting is what speculative decoding does to a step.
type drafting struct {
	on bool
	// tokens are checked for each stream in a step, which gives it yield tokens.
	tokens, yield float64
}

func (m *model) drafting() drafting {
	settings := maybe.Value(m.Settings)
	t := m.meter.totals
	generated, accepted := maybe.Value(t.generated), maybe.Value(t.accepted)
	if accepted <= 0 || accepted >= generated {
		slotDrafts := slices.ContainsFunc(maybe.Value(m.meter.last).Slots, func(s sample.Slot) bool { return s.Drafts })
		return drafting{on: settings.Speculative || slotDrafts, yield: 1}
	}
	steps := generated - accepted
	tokens := maybe.Value(t.drafted) / steps
	if tokens <= 0 {
		tokens = float64(settings.Layout.DraftTokens)
	}
	return drafting{on: true, tokens: max(tokens, accepted/steps), yield: generated / steps}
}
