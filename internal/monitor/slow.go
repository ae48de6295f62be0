package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

const (
	// A model is slow after slowFor of generating under slowBelow of its
	// baseline, and well again after as long above wellAbove.
	slowBelow, wellAbove = 0.7, 0.85
	slowFor              = 10 * time.Second
)

// baseline is a model's best saved speed and its usual one, and how live speed compares.
type baseline struct {
	points []sample.BaselinePoint
	slow   bool
	// speeds are those of the latest rounds that argue against slow's value.
	speeds []float64
	// What the running requests' prompts showed of their length.
	promptTotal  *float64
	promptTokens int64
	promptRounds int
	decoding     bool
}

func (b *baseline) set(in *sample.Baseline) { b.points = in.Points }

func (s *server) closeBaseline(m *model) {
	b := &m.baseline
	if len(b.points) == 0 || !m.Metered || m.Health != sample.Ready {
		return
	}
	e := s.modelEntry(m)
	steady := b.follow(e, m.meter.last)
	if !steady || e.Sweeping || e.StreamTokS == nil || e.SlotsBusy == nil {
		return
	}
	depth, known := b.depth(e)
	point, ok := b.match(*e.SlotsBusy, depth, known)
	// Where short prompts cannot be seen, their time passes for slow generation: it takes a cause to tell the two apart.
	a := m.meter.last
	mixed := a != nil && len(a.Slots) == 0 && a.Prompt == nil
	if !ok || mixed && !b.slow && len(changes(point, e)) == 0 {
		return
	}
	share := *e.StreamTokS / point.StreamTokS
	if b.slow && share < wellAbove || !b.slow && share >= slowBelow {
		b.speeds = b.speeds[:0]
		return
	}
	b.speeds = append(b.speeds, *e.StreamTokS)
	if len(b.speeds) < 3 || time.Duration(len(b.speeds))*s.host.interval < slowFor {
		return
	}
	slices.Sort(b.speeds)
	if b.slow = !b.slow; b.slow {
		event := slowEvent(e, point, b.speeds[len(b.speeds)/2], depth, known, s.host.wall)
		if mixed {
			event.Evidence = append(event.Evidence, "the server does not show short prompts, so their time is in this speed")
		}
		s.host.raise(event)
	}
	b.speeds = b.speeds[:0]
}

// follow notes what prompts show of their length, and reports whether the round
// held nothing but generating: a prompt slows the streams beside it.
func (b *baseline) follow(e Server, a *sample.Activity) bool {
	prompting := slices.ContainsFunc(e.Slots, func(s Slot) bool { return s.Phase == PhasePrompt }) ||
		e.State == Busy && (e.DecodeTokS == nil || *e.DecodeTokS == 0)
	was := b.decoding
	if b.decoding = e.State == Busy && !prompting; e.State != Busy || was && prompting {
		b.promptRounds = 0
	}
	if prompting {
		b.promptRounds++
	}
	if a != nil && a.Prompt != nil {
		if b.promptTotal != nil && *a.Prompt > *b.promptTotal {
			b.promptTokens, was = int64(*a.Prompt-*b.promptTotal), false
		}
		b.promptTotal = a.Prompt
	}
	return was && b.decoding
}

// depth is the mean of the tokens that the streams hold; where that is not known, the least it can be.
func (b *baseline) depth(e Server) (tokens int64, known bool) {
	var held, generated, streams int64
	known = true
	for _, slot := range e.Slots {
		if slot.Phase == PhaseDecode {
			streams, known = streams+1, known && slot.HeldTokens != nil
			held, generated = held+maybe.Value(slot.HeldTokens), generated+maybe.Value(slot.GeneratedTokens)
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
// slowest where depth is not known. A much shallower one is no measure.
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

// deepest is the most tokens at which a point is still a measure. A sweep has few depths, so each must
// reach far. Past requests have many, so theirs end before depth alone could explain a slow stream.
func deepest(p sample.BaselinePoint) int64 {
	const sweepReach, usualReach = 1024, 256
	if p.Run != "" {
		return 2*p.Depth + sweepReach
	}
	return int64(float64(p.Depth)/slowBelow) + usualReach
}

func slowEvent(e Server, best sample.BaselinePoint, speed float64, depth int64, known bool, now time.Time) Event {
	event := Event{
		Kind: Slow, ServerID: &e.ID, Model: e.Model, Confidence: Certain,
		Message: fmt.Sprintf("%s generates %.1f tok/s a stream, %.0f%% of its best %.1f", e.Name, speed, 100*speed/best.StreamTokS, best.StreamTokS),
		Evidence: []string{
			fmt.Sprintf("best: run %s, at concurrency %d and a depth of %d tokens", best.Run, best.Concurrency, best.Depth),
			fmt.Sprintf("now: concurrency %d and a depth of %d tokens", best.Concurrency, depth),
		},
		Advice: new("Nothing that llmtop can see has changed: run `llmtop why`, and look for other load, heat or swapping."),
	}
	if !known {
		event.Confidence = Likely
		event.Evidence[1] += " or more, as the server does not show it"
	}
	changed := changes(best, e)
	switch {
	case best.Run == "":
		slowerThanUsual(&event, e, best, speed, now)
	case len(changed) > 0:
		event.Message += "; changed since: " + strings.Join(changed, "; ")
		event.Evidence = append(event.Evidence, changed...)
		event.Advice = new("Undo what changed, or run `llmtop bench` and `llmtop compare " + best.Run + " last` to see what it costs.")
	}
	event.Message = sample.Clean(event.Message)
	return event
}
