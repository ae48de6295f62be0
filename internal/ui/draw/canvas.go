// Package draw makes the panels that change in every round: text, tables, bars and charts, on a
// grid of cells that becomes one styled string for bubbletea.
//
// Laying out these panels with lipgloss would pass llmtop's CPU budget: BenchmarkRound in package ui
// measures both. What is drawn once and kept, such as pages, forms and help, is left to lipgloss and bubbles.
package draw

import (
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

type cell struct {
	// r is 0 in the second half of a wide character.
	r     rune
	ink   Ink
	paper Paper
}

// Canvas is a grid of cells. All drawing is clipped to a rectangle, so no text
// can wrap, move a neighbour or reach the terminal as a control.
type Canvas struct {
	w, h  int
	cells []cell
}

// Reset empties the canvas at a size, and returns the whole of it.
func (c *Canvas) Reset(w, h int) Rect {
	c.w, c.h = max(w, 0), max(h, 0)
	if cap(c.cells) < c.w*c.h {
		c.cells = make([]cell, c.w*c.h)
	}
	c.cells = c.cells[:c.w*c.h]
	for i := range c.cells {
		c.cells[i] = cell{r: ' '}
	}
	return Rect{0, 0, c.w, c.h}
}

// index is where a cell of r is kept, or -1 if r or the canvas has no such cell.
func (c *Canvas) index(r Rect, x, y int) int {
	x, y = x+r.X, y+r.Y
	if !r.Has(x, y) || !(Rect{0, 0, c.w, c.h}).Has(x, y) {
		return -1
	}
	return y*c.w + x
}

// At is the character in a cell of r.
func (c *Canvas) At(r Rect, x, y int) rune {
	i := c.index(r, x, y)
	if i < 0 {
		return ' '
	}
	return c.cells[i].r
}

// inkAt is the ink of the first cell of r.
func (c *Canvas) inkAt(r Rect) Ink {
	i := c.index(r, 0, 0)
	if i < 0 {
		return Plain
	}
	return c.cells[i].ink
}

// Put sets a cell of r.
func (c *Canvas) Put(r Rect, x, y int, char rune, ink Ink) {
	i := c.index(r, x, y)
	if i < 0 {
		return
	}
	// Half of a wide character cannot stay.
	if c.cells[i].r == 0 && char != 0 {
		c.cells[i-1].r = ' '
	}
	if i+1 < len(c.cells) && c.cells[i+1].r == 0 {
		c.cells[i+1].r = ' '
	}
	c.cells[i].r, c.cells[i].ink = char, ink
}

// Fill sets every cell of r.
func (c *Canvas) Fill(r Rect, char rune, ink Ink) {
	for y := range r.H {
		for x := range r.W {
			c.Put(r, x, y, char, ink)
		}
	}
}

// Tint sets the background of r.
func (c *Canvas) Tint(r Rect, paper Paper) {
	for y := range r.H {
		for x := range r.W {
			i := c.index(r, x, y)
			if i >= 0 {
				c.cells[i].paper = paper
			}
		}
	}
}

// Write draws a line in the first row of r. One that is cut ends in an ellipsis.
func (c *Canvas) Write(r Rect, l Line) {
	x := 0
	for _, s := range l {
		for _, char := range Printable(s.Text) {
			width := 1
			if char >= utf8.RuneSelf && !ownSymbol(char) {
				width = ansi.StringWidth(string(char))
			}
			if x+width > r.W {
				c.Put(r, r.W-1, 0, '…', s.Ink)
				return
			}
			c.Put(r, x, 0, char, s.Ink)
			if width > 1 {
				c.Put(r, x+1, 0, 0, s.Ink)
			}
			x += width
		}
	}
}

// WriteRight is Write, aligned right.
func (c *Canvas) WriteRight(r Rect, l Line) { c.Write(r.CutRight(l.Width()), l) }

// WriteIfClear draws a line from column x of a row, if it fits there and covers only some characters.
func (c *Canvas) WriteIfClear(row Rect, x int, l Line, coverable string) (written bool) {
	width := l.Width()
	if x < 0 || x+width > row.W {
		return false
	}
	for i := range width {
		if !strings.ContainsRune(coverable, c.At(row, x+i, 0)) {
			return false
		}
	}
	c.Write(row.From(x), l)
	return true
}

// WriteLines draws lines from the top of r.
func (c *Canvas) WriteLines(r Rect, lines []Line) {
	for y, l := range lines {
		c.Write(r.Row(y), l)
	}
}

// Centre draws lines in the middle of r, each centred.
func (c *Canvas) Centre(r Rect, lines ...Line) {
	r.CutTop((r.H - len(lines)) / 2)
	for y, l := range lines {
		c.Write(r.Row(y).From((r.W-l.Width())/2), l)
	}
}

// CentreBlock centres lines that share their left edge.
func (c *Canvas) CentreBlock(r Rect, lines []Line) {
	widest := 0
	for _, l := range lines {
		widest = max(widest, l.Width())
	}
	r.CutTop((r.H - len(lines)) / 2)
	c.WriteLines(r.From((r.W-widest)/2), lines)
}

// Render gives the canvas as styled text. Each row stands alone, so bubbletea reads only those that changed.
func (c *Canvas) Render(t *Theme) string {
	var out strings.Builder
	out.Grow(3 * len(c.cells))
	for y := range c.h {
		if y > 0 {
			out.WriteByte('\n')
		}
		current, paper := ansi.ResetStyle, Blank
		for _, next := range c.cells[y*c.w:][:c.w] {
			start := t.starts[next.paper][next.ink]
			anyInkWillDo := next.r == ' ' && next.paper == Blank && paper == Blank
			if start != current && !anyInkWillDo {
				out.WriteString(start)
				current, paper = start, next.paper
			}
			if next.ink == Track && !t.Solid() {
				next.r = plainTrack
			}
			if next.r != 0 {
				out.WriteRune(next.r)
			}
		}
		if current != ansi.ResetStyle {
			out.WriteString(ansi.ResetStyle)
		}
	}
	return out.String()
}

// Lines gives the canvas as text without backgrounds, for a chart on a page.
func (c *Canvas) Lines() []Line {
	lines := make([]Line, c.h)
	for i, cell := range c.cells {
		if cell.r != 0 {
			lines[i/c.w] = lines[i/c.w].Add(cell.ink, string(cell.r))
		}
	}
	return lines
}
