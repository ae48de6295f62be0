package monitor

import (
	"cmp"
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

const (
	// A model is slow after slowFor of generating under slowBelow of its
	// baseline, and well again after as long above wellAbove.
	slowBelow, wellAbove = 0.7, 0.85
	slowFor              = 10 * time.Second
	leastRounds          = 3
)

// baseline is a model's best saved speed and its usual one, and how live speed compares.
type baseline struct {
	points []sample.BaselinePoint
	slow   bool
	// speeds are those of the latest rounds in a row that were slow while slow is unset, or fast while it is set.
	speeds []float64
	// wellAt is when it last generated at about its baseline.
	wellAt time.Time
	// remark compares the latest rounds with the baseline, where they were slower. recent has their speeds.
	remark string
	recent []float64
	// What the running requests' prompts showed of their length.
	promptTotal  *float64
	promptTokens int64
	promptRounds int
	decoding     bool
}

func (b *baseline) set(in *sample.Baseline) { b.points = in.Points }

// comparison is a speed beside the baseline for its load.
type comparison struct {
	entry Server
	point sample.BaselinePoint
	tokS  float64
	// depth is the least that it can be, unless depthKnown.
	depth      int64
	depthKnown bool
	// promptsHidden is set where short prompts cannot be seen, so that their time passes for slow generation.
	promptsHidden bool
}

func (c *comparison) share() float64 { return c.tokS / c.point.StreamTokS }

// compare reports false unless the round held nothing but generating, under a load that has a baseline.
func (b *baseline) compare(m *model, e Server) (comparison, bool) {
	activity := m.meter.last
	steady := b.follow(e, activity)
	if !steady || e.Sweeping || e.StreamTokS == nil || e.SlotsBusy == nil {
		return comparison{}, false
	}
	c := comparison{entry: e, tokS: *e.StreamTokS}
	c.promptsHidden = activity != nil && len(activity.Slots) == 0 && activity.Prompt == nil
	c.depth, c.depthKnown = b.depth(e)
	point, found := b.match(*e.SlotsBusy, c.depth, c.depthKnown)
	// With drafts, speed goes with the text that is generated, so other requests are no measure of it.
	varies := point.Run == "" && maybe.Value(m.Settings).Speculative
	// Hidden prompts look like slow generation, so there a model counts as slow only if its set-up has changed too.
	unproven := c.promptsHidden && !b.slow && len(changes(point, e)) == 0
	if point.Run == "" && b.wellAt.After(point.Until) {
		point.Until = b.wellAt
	}
	c.point = point
	return c, found && !varies && !unproven
}

func (s *server) closeBaseline(m *model) {
	b := &m.baseline
	if len(b.points) == 0 || !m.Metered || m.Health != sample.Ready {
		return
	}
	c, comparable := b.compare(m, s.modelEntry(m))
	if !comparable {
		if b.decoding { // the remark was about another load
			b.remark, b.recent = "", b.recent[:0]
		}
		return
	}
	b.remarkOn(c, s.host.wall)
	stillSlow := b.slow && c.share() < wellAbove
	stillWell := !b.slow && c.share() >= slowBelow
	if stillSlow || stillWell {
		b.speeds = b.speeds[:0]
		return
	}
	b.speeds = append(b.speeds, c.tokS)
	if len(b.speeds) < leastRounds || time.Duration(len(b.speeds))*s.host.interval < slowFor {
		return
	}
	b.slow = !b.slow
	if b.slow {
		c.tokS = median(b.speeds)
		s.host.raise(c.event(s.host.wall))
	}
	b.speeds = b.speeds[:0]
}

// remarkOn updates the remark that `llmtop why` shows. That needs fewer slow rounds than an event does.
func (b *baseline) remarkOn(c comparison, now time.Time) {
	b.recent = append(b.recent, c.tokS)
	b.recent = slices.Delete(b.recent, 0, max(0, len(b.recent)-leastRounds))
	c.tokS = median(b.recent)
	b.remark = ""
	if c.share() >= wellAbove {
		b.wellAt = now
	} else {
		b.remark = c.event(now).Message + "."
	}
}

// median of an even count is the faster of the middle two.
func median(speeds []float64) float64 { return slices.Sorted(slices.Values(speeds))[len(speeds)/2] }

// follow notes what prompts show of their length, and reports whether the round
// held nothing but generating: a prompt slows the streams beside it.
func (b *baseline) follow(e Server, a *sample.Activity) bool {
	busy := e.State == Busy
	silent := busy && maybe.Value(e.DecodeTokS) == 0
	prompting := silent || slices.ContainsFunc(e.Slots, func(s Slot) bool { return s.Phase == PhasePrompt })
	wasDecoding := b.decoding
	b.decoding = busy && !prompting
	newPrompt := wasDecoding && prompting
	if !busy || newPrompt {
		b.promptRounds = 0
	}
	if prompting {
		b.promptRounds++
	}
	counted := false
	if a != nil && a.Prompt != nil {
		counted = b.promptTotal != nil && *a.Prompt > *b.promptTotal
		if counted {
			b.promptTokens = int64(*a.Prompt - *b.promptTotal)
		}
		b.promptTotal = a.Prompt
	}
	return wasDecoding && b.decoding && !counted
}

// depth is the mean of the tokens that the streams hold; where that is not known, the least it can be.
func (b *baseline) depth(e Server) (tokens int64, known bool) {
	var held, generated, streams int64
	known = true
	for _, slot := range e.Slots {
		if slot.Phase == PhaseDecode {
			streams++
			known = known && slot.HeldTokens != nil
			held += maybe.Value(slot.HeldTokens)
			generated += maybe.Value(slot.GeneratedTokens)
		}
	}
	if known && streams > 0 {
		return held / streams, true
	}
	tokens = (generated + b.promptTokens) / max(1, streams)
	// A prompt that took several rounds, and was not counted, may fill the context.
	if b.promptRounds > 1 && b.promptTotal == nil && e.ContextTokens != nil {
		tokens = max(tokens, *e.ContextTokens)
	}
	return tokens, false
}

// match finds the point at this concurrency that is nearest in depth, or the
// slowest where depth is not known. Points at a much smaller depth are left out.
func (b *baseline) match(streams, depth int64, known bool) (sample.BaselinePoint, bool) {
	points := slices.DeleteFunc(slices.Clone(b.points), func(p sample.BaselinePoint) bool {
		return p.Concurrency != streams || p.StreamTokS <= 0 || depth > deepest(p)
	})
	if len(points) == 0 {
		return sample.BaselinePoint{}, false
	}
	return slices.MinFunc(points, func(a, b sample.BaselinePoint) int {
		if known {
			return cmp.Compare(max(a.Depth-depth, depth-a.Depth), max(b.Depth-depth, depth-b.Depth))
		}
		return cmp.Compare(a.StreamTokS, b.StreamTokS)
	}), true
}

// deepest is the greatest depth that can be compared with a point. A sweep has few depths, so each covers
// a wide range. Past requests have many, so each ends before depth alone could explain a slow stream.
func deepest(p sample.BaselinePoint) int64 {
	const sweepReach, usualReach = 1024, 256
	if p.Run != "" {
		return 2*p.Depth + sweepReach
	}
	return int64(float64(p.Depth)/slowBelow) + usualReach
}
