package monitor

import (
	"slices"
	"time"

	"llmtop/internal/engines/wording"
	"llmtop/internal/maybe"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/sample"
)

// A token's time is the mean over this many of the latest rounds of generating.
const paceRounds = 8

// pace is a model's speed over its last rounds of generating. It is kept while the model is idle.
type pace struct {
	rounds []paceRound
	load   ceiling.Load
	// cleanSeconds is a token's time in the last round with no prompt being computed beside it.
	cleanSeconds float64
	thrashing    bool
	// wait and waitAt are the last reading of the server's wait for a CPU.
	wait, waitAt time.Duration
	generating   bool
}

type paceRound struct {
	streamTokS float64
	// cpuWait is a share of the time that the server worked.
	cpuWait float64
	// prompting is set where a prompt was computed beside the streams.
	prompting bool
}

func (s *server) closePace(m *model) {
	p := &m.ceiling.pace
	wait := p.readWait(s.usage, s.usageAt)
	wasGenerating := p.generating
	idle := !m.worked() && !wasGenerating
	if idle || !m.Metered {
		return
	}
	e := s.modelEntry(m)
	inPhase := func(phase Phase) bool {
		return slices.ContainsFunc(e.Slots, func(slot Slot) bool { return slot.Phase == phase })
	}
	round := paceRound{streamTokS: maybe.Value(e.StreamTokS), cpuWait: wait}
	round.prompting = inPhase(PhasePrompt) && inPhase(PhaseDecode)
	p.generating = inPhase(PhaseDecode) || round.streamTokS > 0
	if round.streamTokS <= 0 && !round.prompting {
		return
	}
	if !wasGenerating { // an earlier reply can have had another depth
		p.rounds = p.rounds[:0]
	}
	if len(p.rounds) == paceRounds {
		p.rounds = slices.Delete(p.rounds, 0, 1)
	}
	p.rounds = append(p.rounds, round)
	p.thrashing = s.isThrashing()
	if !round.prompting {
		p.cleanSeconds = 1 / round.streamTokS
	}
	depths, _ := m.depths(e.Slots)
	if len(depths) > 0 || !wasGenerating {
		streams, _ := m.batch(&e)
		p.load = ceiling.Load{Streams: max(streams, float64(len(depths))), Depths: depths}
	}
}

// readWait is the share of the time since the last reading that the server waited for a CPU.
func (p *pace) readWait(u *sample.Usage, at time.Duration) float64 {
	if u == nil || at <= p.waitAt {
		return 0
	}
	share := float64(u.CPUWait-p.wait) / float64(at-p.waitAt)
	first := p.waitAt == 0
	p.wait, p.waitAt = u.CPUWait, at
	if first {
		return 0
	}
	return max(0, min(share, 1))
}

func (p *pace) mean(leastSeconds float64, interval time.Duration) *ceiling.Pace {
	if len(p.rounds) == 0 {
		return nil
	}
	count := float64(len(p.rounds))
	mean := &ceiling.Pace{Thrashing: p.thrashing}
	var tokS float64
	prompted := false
	for _, r := range p.rounds {
		tokS += r.streamTokS / count
		mean.CPUWait += r.cpuWait / count
		prompted = prompted || r.prompting
	}
	if tokS > 0 {
		mean.TokenSeconds = 1 / tokS
	} else { // the streams stood still throughout
		mean.TokenSeconds = count * interval.Seconds()
	}
	if prompted {
		mean.PromptSeconds = max(0, mean.TokenSeconds-max(p.cleanSeconds, leastSeconds))
	}
	return mean
}

// trace gathers what `why` needs.
func (s *server) trace(m *model, p placement, speeds ceiling.Speeds) *ceiling.Trace {
	drafts := m.drafting()
	t := &ceiling.Trace{
		Placement:  p.Placement,
		RoughPlace: p.guessed,
		Speeds:     speeds,
		Load:       m.ceiling.pace.load,
		Yield:      drafts.yield,
		RoughSize:  m.shape.Estimated || m.shape.Assumed != "",
		IdleGPU:    m.offGPU(),
		Words:      wording.For(s.found.Engine, m.Settings),
	}
	t.Load.Streams = max(1, t.Load.Streams)
	t.Load.Drafts = drafts.tokens
	if len(m.ceiling.pace.rounds) > 0 {
		t.Pace = m.ceiling.pace.mean(p.Step(t.Load, speeds).Seconds()/drafts.yield, s.host.interval)
		t.Slower = m.baseline.remark
	}
	return t
}

// reached is the share of its ceiling that the model has reached with one stream: of late, else usually.
func (m *model) reached(t *ceiling.Trace, e *Server) []ceiling.Reach {
	var reach *ceiling.Reach
	alone := t.Pace != nil && t.Pace.PromptSeconds == 0 && t.Load.Streams < 1.5
	if alone && len(t.Load.Depths) == 1 {
		reach = t.Reach(t.Load.Depths[0], 1/t.Pace.TokenSeconds)
	}
	for _, point := range m.baseline.points {
		if reach == nil && point.Concurrency == 1 && len(changes(point, *e)) == 0 {
			reach = t.Reach(point.Depth, point.StreamTokS)
		}
	}
	if reach == nil {
		return nil
	}
	return []ceiling.Reach{*reach}
}
