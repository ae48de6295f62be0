package view

import (
	"slices"
	"strings"

	"llmtop/internal/monitor"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/scene"
)

// marked writes a figure, with its mark if it is among the estimates.
func marked[T format.Numeric](estimates []monitor.Figure, figure monitor.Figure, v *T, write func(float64) string) string {
	return format.Marked(v, slices.Contains(estimates, figure), write)
}

func kept(r scene.Reading, write func(float64) string) string {
	return format.Marked(r.Value, r.Estimated, write)
}

// fact is a figure between words, or nothing when the figure is unknown.
func fact(before, figure, after string) draw.Line {
	if figure == format.Unknown {
		return nil
	}
	return draw.Say(draw.Dim, before).Add(draw.Plain, figure).Add(draw.Dim, after)
}

// headline is a panel's main figure.
func headline(figure, after string) draw.Line {
	return draw.Say(draw.Strong, figure).Add(draw.Dim, after)
}

// numeric is a table's cell, in which an unknown or a zero recedes.
func numeric(ink draw.Ink, figure string) draw.Line {
	if figure == format.Unknown || figure == "0" {
		ink = draw.Faint
	}
	return draw.Say(ink, figure)
}

// entry is a named fact.
type entry struct{ name, value string }

// known leaves out the entries that have no value.
func known(all ...entry) []entry {
	return slices.DeleteFunc(all, func(e entry) bool {
		value := strings.TrimSpace(e.value)
		return value == "" || value == format.Unknown
	})
}

func entryLines(width int, entries []entry) []draw.Line {
	indent := 0
	for _, e := range entries {
		indent = max(indent, len(e.name)+2)
	}
	var lines []draw.Line
	for _, e := range entries {
		lines = append(lines, draw.Wrap(width, draw.Say(draw.Dim, draw.PadRight(e.name, indent)), draw.Plain, e.value)...)
	}
	return lines
}

// paragraphs are texts under a heading, or nothing when there are none.
func paragraphs(width int, heading, bullet string, ink draw.Ink, texts []string) []draw.Line {
	if len(texts) == 0 {
		return nil
	}
	lines := []draw.Line{nil, draw.Say(draw.Accent, heading)}
	for _, text := range texts {
		lines = append(lines, draw.Wrap(width, draw.Say(draw.Faint, bullet), ink, text)...)
	}
	return lines
}

func stateCell(s *monitor.Server) draw.Line {
	switch {
	case s.State == monitor.Busy && s.Sweeping:
		return draw.Say(draw.Prompt, "● sweep")
	case s.State == monitor.Busy:
		return draw.Say(draw.Good, "● busy")
	case s.State == monitor.Loading:
		return draw.Say(draw.Warn, "● loading")
	case s.State == monitor.Down, s.State == monitor.Stalled:
		return draw.Say(draw.Bad, "× "+string(s.State))
	case s.State == monitor.Unauthorized:
		return draw.Say(draw.Warn, "× unauthorized")
	}
	return draw.Say(draw.Dim, "○ "+string(s.State))
}
