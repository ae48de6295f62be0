package monitor

import (
	"cmp"
	"math"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// ceiling is what a model's ceiling and verdict remember between rounds.
type ceiling struct {
	// depthShown is set once the server has told how deep a context is.
	depthShown bool
	// loaded and context are as of the last round.
	loaded  bool
	context int64
}

func (s *server) closeCeiling(m *model) {
	m.ceiling.depthShown = m.ceiling.depthShown || (m.meter.last != nil && anyHeld(m.meter.last.Slots))
	s.countLoads(m)
}

// describeCeiling runs last on each entry; the model is nil where the entry has none.
func (s *server) describeCeiling(m *model, e *Server) {
	var p placement
	var held []holding
	if s.found.Local && (m != nil || len(s.models) == 0) {
		held = s.holdings(m)
	}
	if m != nil && m.Settings != nil {
		e.SharedPool = &m.Settings.SharedPool
	}
	switch {
	case m == nil || m.Health != sample.Ready || m.shape == nil:
	case m.shape.Problem != "" || m.shape.DenseBytes <= 0:
		e.note(sample.NoteNoCeiling, "No ceiling: "+cmp.Or(m.shape.Problem, "the model's size is not known")+".")
	default:
		p = placement{problem: "its process is not on this machine, so use ssh://HOST or pass --bandwidth"}
		if s.found.Local {
			p = s.place(m, held)
		}
		s.describeMemory(m, p, e)
		s.describeSpeed(m, p, e)
	}
	s.describeGPUUse(m, held, p, e)
	e.Verdict = s.verdict(p, e)
}

func (e *Server) note(code sample.NoteCode, message string) {
	e.Notes = append(e.Notes, sample.Note{Code: code, Message: message})
}

func (s *server) describeMemory(m *model, p placement, e *Server) {
	if perToken := m.cacheBytes(1); perToken > 0 {
		e.KVBytesPerToken = new(int64(perToken))
	}
	e.ContextRoom = s.contextRoom(m, p)
	e.estimate(FigureContextRoom, e.ContextRoom != nil)
	if e.GPUShare == nil && len(p.parts) > 0 && len(s.host.gpus()) > 0 {
		e.GPUShare = ratio(p.gpuShare, 1)
		e.estimate(FigureGPUShare, p.guessed)
	}
}

// step is the bytes that one decode step reads.
type step struct{ dense, experts, cache float64 }

func (st step) bytes() float64 { return st.dense + st.experts + st.cache }

// step reads the weights once for all streams, and each stream's cache. Each
// stream picks its experts, taken here to be at random.
func (m *model) step(streams, cachePerStream float64) step {
	s := m.shape
	idle := 1 - float64(s.ExpertsUsed)/float64(max(s.Experts, 1))
	return step{float64(s.DenseBytes), float64(s.ExpertBytes) * (1 - math.Pow(idle, streams)), streams * cachePerStream}
}

// lane is a device's part in a step.
type lane struct {
	part
	*Bandwidth
}

// seconds adds up the devices' times, as they take turns.
func (st step) seconds(lanes []lane) (total float64) {
	for _, l := range lanes {
		total += (st.dense*l.dense + st.experts*l.experts + st.cache*l.cache) / (l.GBs * 1e9)
	}
	return total
}

// lanes finds each part's bandwidth, or notes why it cannot.
func (s *server) lanes(m *model, p placement, e *Server) []lane {
	if len(p.parts) == 0 {
		flag, given := s.host.devices.bandwidths[""]
		whole := e.GPUShare == nil || *e.GPUShare == 0 || *e.GPUShare == 1
		if given && whole && (!s.found.Local || (m.VRAMBytes != nil && len(s.host.gpus()) == 0)) {
			return []lane{{inRAM.parts[0], &Bandwidth{GBs: flag.GBs, Source: flag.Source}}}
		}
		e.note(sample.NoteNoCeiling, "No ceiling: "+p.problem+".")
		return nil
	}
	var lanes []lane
	for _, part := range p.parts {
		b := s.host.bandwidth(part.gpu, part.gpu != nil || p.onlyRAM())
		switch {
		case b == nil && part.gpu == nil:
			e.note(sample.NoteNoBandwidth, "Run llmtop bandwidth --device cpu to measure its ceiling.")
			return nil
		case b == nil && measurable(part.gpu):
			e.note(sample.NoteNoBandwidth, "Run llmtop bandwidth to measure its ceiling.")
			return nil
		case b == nil:
			e.note(sample.NoteNoBandwidth, "Its GPU cannot be measured: pass --bandwidth GBS for a ceiling.")
			return nil
		}
		lanes = append(lanes, lane{part, b})
	}
	return lanes
}

func (s *server) describeSpeed(m *model, p placement, e *Server) {
	cache, deep := m.cachePerStream(e.Slots)
	one := m.step(1, cache)
	e.StepBytes = new(int64(one.bytes()))
	e.estimate(FigureStepBytes, m.shape.Estimated)
	lanes := s.lanes(m, p, e)
	if lanes == nil {
		return
	}
	yield, drafts := m.tokensPerStep()
	e.CeilingTokS, e.CeilingSource = ratio(yield, one.seconds(lanes)), new(sample.Measured)
	for _, l := range lanes { // the weakest evidence names it
		if l.Source != sample.Measured && *e.CeilingSource != sample.Datasheet {
			e.CeilingSource = &l.Source
		}
	}
	streams, pace := batch(e)
	all := m.step(streams, cache)
	e.BandwidthGBs = ratio(all.bytes(), all.seconds(lanes)*1e9)
	if e.DecodeTokS != nil {
		e.CeilingUsed = ratio(pace*all.seconds(lanes), yield)
		e.BandwidthUsedGBs = ratio(pace*all.bytes(), yield*1e9)
	}

	busy := slices.ContainsFunc(lanes, func(l lane) bool { return l.Busy })
	if busy {
		e.note(sample.NoteMeasuredBusy, "The ceiling is too low, as the machine was busy when it was measured: measure again.")
	}
	guessed := m.shape.Estimated || p.guessed || drafts || busy
	e.estimate(FigureCeilingTokS, guessed)
	guessed = guessed || m.meter.shown.guessed || (streams > 1 && m.shape.ExpertBytes > 0)
	e.estimate(FigureCeilingUsed, guessed && e.CeilingUsed != nil)
	e.estimate(FigureBandwidthUsedGBs, guessed && e.CeilingUsed != nil)
	switch {
	case m.shape.Estimated:
		e.note(sample.NoteWeightsOnly, "The ceiling counts the model's whole size, as its tensors cannot be read.")
	case !deep:
		e.note(sample.NoteWeightsOnly, "The ceiling counts weights only: the context's depth is not known.")
	}
	if drafts && yield == 1 {
		e.note(sample.NoteSpeculative, "Speculative decoding can pass the ceiling.")
	}
}

// cachePerStream is the mean KV cache of the streams that generate; zero if any is not known.
func (m *model) cachePerStream(slots []Slot) (bytes float64, known bool) {
	var streams float64
	for _, slot := range slots {
		if slot.Phase != PhaseDecode {
			continue
		}
		if slot.HeldTokens == nil {
			return 0, false
		}
		bytes, streams = bytes+m.cacheBytes(float64(*slot.HeldTokens)), streams+1
	}
	return bytes / max(streams, 1), m.ceiling.depthShown && m.cacheBytes(1) > 0
}

// batch is how many streams shared each step, and the tokens a second of each.
func batch(e *Server) (streams, pace float64) {
	total := maybe.Value(e.DecodeTokS)
	if total > 0 && e.StreamTokS != nil && *e.StreamTokS > 0 {
		pace = min(total, *e.StreamTokS)
		return total / pace, pace
	}
	streams = float64(max(1, maybe.Value(e.SlotsBusy)))
	return streams, total / streams
}

// tokensPerStep is more than one where drafted tokens are accepted.
func (m *model) tokensPerStep() (yield float64, drafts bool) {
	t := m.meter.totals
	if t.accepted != nil && t.generated != nil && *t.accepted > 0 && *t.accepted < *t.generated {
		return *t.generated / (*t.generated - *t.accepted), true
	}
	return 1, m.Settings != nil && m.Settings.Speculative
}
