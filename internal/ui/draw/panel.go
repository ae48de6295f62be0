package draw

import (
	"math"
	"slices"
	"strings"
)

// Panel draws a border with a title and as many facts as fit, and returns the room inside.
func (c *Canvas) Panel(r Rect, hue Ink, title string, facts ...Line) Rect {
	if r.H < 2 {
		return Rect{}
	}
	c.Fill(r.Column(0), '│', hue.Edge())
	c.Fill(r.Column(r.W-1), '│', hue.Edge())
	c.edge(r.Row(r.H-1), '╰', '╯', hue.Edge())
	c.edge(r.Row(0), '╭', '╮', hue.Edge())
	c.heading(r.Row(0), hue, title, facts)
	return r.Inside()
}

// Divider begins another part of a panel, in a row as wide as the panel.
func (c *Canvas) Divider(row Rect, hue Ink, title string, facts ...Line) {
	c.edge(row, '├', '┤', c.inkAt(row))
	c.heading(row, hue, title, facts)
}

func (c *Canvas) edge(row Rect, left, right rune, ink Ink) {
	c.Fill(row, '─', ink)
	c.Put(row, 0, 0, left, ink)
	c.Put(row, row.W-1, 0, right, ink)
}

func (c *Canvas) heading(row Rect, hue Ink, title string, facts []Line) {
	row = row.Inset(1, 0)
	name := Padded(Say(hue.Title(), title))
	figures := Fit(row.W-name.Width()-3, " · ", facts...)
	if len(figures) == 0 {
		c.Write(row, name)
		return
	}
	// The title gives way: a cut would take a figure's unit, or its last digits.
	figures = Padded(figures)
	c.Write(row.CutRight(figures.Width()), figures)
	row.W++
	c.Write(row, name)
}

// Padded is a line with a space at each end, to stand in a border.
func Padded(l Line) Line { return append(Say(Plain, " "), l...).Add(Plain, " ") }

// cellsOf is how many of a bar's cells a share fills. Anything above nothing shows.
func cellsOf(width int, share float64) int {
	if !(share > 0) || width <= 0 {
		return 0
	}
	return max(1, int(min(share, 1)*float64(width)+0.5))
}

// Meter is a bar that is filled by a share, and brightens along its length.
func Meter(width int, share float64, hue Ink) Line {
	filled := cellsOf(width, share)
	bar := make(Line, 0, shades)
	drawn := 0
	for step := 1; step < shades; step++ {
		end := min(filled, width*step/(shades-1))
		bar = bar.Add(hue.Shade(shades-1-step), strings.Repeat("■", max(0, end-drawn)))
		drawn = max(drawn, end)
	}
	return bar.Add(Track, strings.Repeat("■", max(0, width-filled)))
}

// Block is what a stacked bar is made of. It leaves a gap above it, so that bars in a column stay apart.
const Block = "▆"

// Part is one of the things that fill a stacked bar.
type Part struct {
	Ink  Ink
	Size float64
	// Glyph tells it from its neighbours where there is no colour.
	Glyph string
}

// Stack is a bar of parts on a track, which stands for their total.
func Stack(width int, total float64, parts ...Part) Line {
	bar := Bar(width, total, parts...)
	return bar.Add(Track, strings.Repeat(Block, max(0, width-bar.Width())))
}

// Bar is a bar of parts, in which the whole width would stand for a total.
// Only the whole has a cell at least: one for each part would make 1% look like a half.
func Bar(width int, total float64, parts ...Part) Line {
	parts = slices.DeleteFunc(slices.Clone(parts), func(part Part) bool { return !(part.Size > 0 && total > 0) })
	whole := 0.0
	for _, part := range parts {
		whole += part.Size
	}
	var bar Line
	cells, sum, drawn := cellsOf(width, whole/total), 0.0, 0
	for _, part := range parts {
		sum += part.Size
		end := int(math.Round(float64(cells) * sum / whole))
		if end > drawn {
			bar = bar.Add(part.Ink, strings.Repeat(part.Glyph, end-drawn))
			drawn = end
		}
	}
	return bar
}
