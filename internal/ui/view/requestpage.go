package view

import (
	"fmt"
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
)

// openRequest shows all that is known of a request, and follows it to its end.
func (e *Env) openRequest(r monitor.Request) {
	e.Open(e.NewPage("request", func(width int) []draw.Line {
		for i := 0; i < e.Requests.Len() && !r.State.Ended(); i++ {
			if e.Requests.At(i).ID == r.ID {
				r = e.Requests.At(i).Whole()
				break
			}
		}
		return e.requestLines(&r, width)
	}))
}

func callerInFull(c *monitor.Caller) string {
	if c == nil {
		return "unknown"
	}
	text := c.Name
	if c.PID != nil {
		text += fmt.Sprintf(" (pid %d)", *c.PID)
	}
	if c.Address != nil && *c.Address != c.Name {
		text += " from " + *c.Address
	}
	return text
}

func (e *Env) requestLines(r *monitor.Request, width int) []draw.Line {
	marks := r.Estimated
	lines := []draw.Line{requestState(r).Add(draw.Strong, "  "+r.ID), nil}
	bar := draw.Bar(min(width, 72), elapsedMs(r, e.Now()), e.phaseParts(r, e.glyph)...)
	if len(bar) > 0 {
		lines = append(lines, bar, e.phaseLegend(e.swatch), nil)
	}
	lines = append(lines, entryLines(width, known(
		entry{"caller", callerInFull(r.Caller)},
		entry{"server", e.serverName(r.ServerID)},
		entry{"model", maybe.Or(r.Model, "")},
		entry{"slot", format.Figure(r.Slot, format.Whole)},
		entry{"started", r.Started.Local().Format(time.StampMilli)},
		entry{"waited", marked(marks, monitor.FigureQueueMs, r.QueueMs, format.Millis)},
		entry{"first token", marked(marks, monitor.FigureTTFTMs, r.TTFTMs, format.Millis)},
		entry{"took", marked(marks, monitor.FigureTotalMs, r.TotalMs, format.Millis)},
		entry{"prompt", format.With(marked(marks, monitor.FigurePromptTokens, r.PromptTokens, format.Whole), " tokens")},
		entry{"from cache", format.With(marked(marks, monitor.FigureCachedTokens, r.CachedTokens, format.Whole), " tokens")},
		entry{"computed", format.With(format.Figure(r.ComputedTokens, format.Whole), " tokens")},
		entry{"prompt speed", format.With(marked(marks, monitor.FigurePromptTokS, r.PromptTokS, format.Rate), " tok/s")},
		entry{"time lost", format.With(format.Figure(r.RecomputedSeconds, format.Seconds), ", on tokens that the server had held before")},
		entry{"reply", format.With(marked(marks, monitor.FigureGenTokens, r.GenTokens, format.Whole), " tokens")},
		entry{"reply speed", format.With(marked(marks, monitor.FigureDecodeTokS, r.DecodeTokS, format.Rate), " tok/s")},
		entry{"context", format.With(marked(marks, monitor.FigureContextUsed, r.ContextUsed, format.Fraction), " full")},
	))...)
	var notes []string
	for _, note := range r.Notes {
		notes = append(notes, note.Message)
	}
	return slices.Concat(lines, paragraphs(width, "Notes", "· ", draw.Plain, notes))
}

// phaseLegend names the colours of a request's three phases.
func (e *Env) phaseLegend(swatch func(phase int) string) draw.Line {
	return draw.Say(draw.Warn, swatch(0)).Add(draw.Dim, " waiting  ").
		Add(draw.Prompt.Shade(1), swatch(1)).Add(draw.Dim, " prompt  ").
		Add(draw.Decode.Shade(1), swatch(2)).Add(draw.Dim, " reply")
}

// elapsedMs is how long a request took, or has taken so far.
func elapsedMs(r *monitor.Request, now time.Time) float64 {
	if r.State.Ended() {
		return maybe.Or(r.TotalMs, 0)
	}
	return float64(now.Sub(r.Started).Milliseconds())
}

// phaseParts split a request's time. There are none where it is not known when its reply began.
func (e *Env) phaseParts(r *monitor.Request, glyph func(phase int) string) []draw.Part {
	total := elapsedMs(r, e.Now())
	queue, firstToken := maybe.Or(r.QueueMs, 0), maybe.Or(r.TTFTMs, total)
	switch {
	case r.State == requests.Queued:
		queue = total
	case r.State != requests.Prompt && r.TTFTMs == nil:
		return nil
	}
	// Any part gets a cell, so a moment's wait counts toward the prompt.
	if queue < total/50 {
		queue = 0
	}
	return []draw.Part{
		{Ink: phaseInks[waiting], Size: queue, Glyph: glyph(0)},
		{Ink: phaseInks[prompting], Size: firstToken - queue, Glyph: glyph(1)},
		{Ink: phaseInks[replying], Size: total - firstToken, Glyph: glyph(2)},
	}
}
