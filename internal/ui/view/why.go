package view

import (
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
)

var causeInks = map[ceiling.Cause]draw.Ink{
	ceiling.GPUWeights:   draw.Memory.Shade(1),
	ceiling.RAMWeights:   draw.Ceiling.Shade(1),
	ceiling.KVCache:      draw.Context.Shade(1),
	ceiling.CPUWait:      draw.Load.Shade(1),
	ceiling.DiskWait:     draw.Bad,
	ceiling.OtherPrompts: draw.Prompt.Shade(1),
	ceiling.Unexplained:  draw.Faint,
}

// OpenWhy shows where a token's time goes on the selected server, as it changes.
func (e *Env) OpenWhy() { e.Open(e.NewPage("why it is not faster", e.whyLines)) }

func titleOf(s *monitor.Server, width int) draw.Line {
	return slices.Concat(draw.Say(draw.Strong, s.Name+"  "), modelCell(s, width))
}

// whyUnknown stands on a page that needs to know a model's shape and place.
func whyUnknown(s *monitor.Server, width int) []draw.Line {
	text := "llmtop does not know this model's shape, or which memory holds it."
	if s.Model == nil {
		text = "No model is loaded."
	}
	for _, note := range s.Notes {
		if note.Code == sample.NoteNoCeiling {
			text = note.Message
		}
	}
	return append([]draw.Line{titleOf(s, width), nil}, draw.Wrap(width, nil, draw.Dim, text)...)
}

func (e *Env) noteLines(width int, notes []sample.Note) []draw.Line {
	var texts []string
	for _, note := range notes {
		if asksToMeasure(note) && e.CanMeasure {
			note.Message = "Go back and press m to measure the memory's bandwidth."
		}
		texts = append(texts, note.Message)
	}
	return paragraphs(width, "Notes", "· ", draw.Plain, texts)
}

func (e *Env) whyLines(width int) []draw.Line {
	s := e.Servers.Selected()
	if s == nil {
		return []draw.Line{draw.Say(draw.Dim, "The server is no longer watched.")}
	}
	if s.Trace == nil {
		return whyUnknown(s, width)
	}
	why := s.Trace.Why()
	millis := func(ms float64) string { return format.Rate(ms) + " ms" }
	lead := draw.Say(draw.Dim, "It has not been seen generating. This is the least that a token can take here.")
	if why.TokenMs != nil {
		lead = draw.Fit(width, " · ", draw.Say(draw.Dim, "A token takes ").Add(draw.Strong, millis(*why.TokenMs)),
			fact("", format.Figure(why.Depth, format.Count), " tokens deep"),
			fact("", format.Figure(maybe.NonZero(why.Streams), format.Rate), " replies at once"))
	}
	var parts []draw.Part
	var costs []draw.Line
	total := 0.0
	for i, cost := range why.Costs {
		ink := causeInks[cost.Cause]
		total += cost.Ms
		parts = append(parts, draw.Part{Ink: ink, Size: cost.Ms, Glyph: e.glyph(i)})
		figures := draw.PadLeft("~"+millis(cost.Ms), 10) + draw.PadLeft(format.Fraction(cost.Share), 6)
		costs = append(costs, nil, draw.Say(ink, e.swatch(i)).Add(draw.Strong, figures).Add(draw.Plain, "  "+cost.Title))
		if cost.Fix != "" {
			costs = append(costs, draw.Wrap(width, draw.Say(draw.Plain, draw.PadLeft("", len(figures)+3)), draw.Dim, cost.Fix)...)
		}
	}
	head := []draw.Line{titleOf(s, width), lead}
	if total > 0 {
		head = append(head, nil, draw.Stack(min(width, 100), total, parts...))
	}
	return slices.Concat(head, costs, e.noteLines(width, why.Notes))
}
