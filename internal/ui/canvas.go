package ui

import (
	"strings"
	"unicode/utf8"
)

type cell struct {
	// r is 0 in the second half of a wide character. A negative one counts into canvas.clusters.
	r     rune
	ink   ink
	paper paper
}

// canvas is the screen as cells. Panels draw on clipped areas of it, so no text
// can wrap, move a neighbour or reach the terminal as a control.
type canvas struct {
	w, h     int
	cells    []cell
	clusters []string
}

// rect is a place on the screen.
type rect struct{ x, y, w, h int }

// area is a part of a canvas, with coordinates of its own.
type area struct {
	c *canvas
	rect
}

func (c *canvas) reset(w, h int) area {
	if len(c.cells) != w*h {
		c.cells = make([]cell, w*h)
	}
	c.w, c.h, c.clusters = w, h, c.clusters[:0]
	for i := range c.cells {
		c.cells[i] = cell{r: ' '}
	}
	return area{c, rect{0, 0, w, h}}
}

// part is the part of r, in a's coordinates, that lies within a.
func (a area) part(r rect) area {
	x, y := min(max(r.x, 0), a.w), min(max(r.y, 0), a.h)
	return area{a.c, rect{a.x + x, a.y + y, max(0, min(r.x+r.w, a.w)-x), max(0, min(r.y+r.h, a.h)-y)}}
}

func (a area) row(y int) area { return a.part(rect{0, y, a.w, 1}) }
func (a area) inset() area    { return a.part(rect{1, 0, a.w - 2, a.h}) }

func (a area) at(x, y int) rune {
	if x < 0 || y < 0 || x >= a.w || y >= a.h {
		return ' '
	}
	return a.c.cells[(a.y+y)*a.c.w+a.x+x].r
}

func (a area) put(x, y int, r rune, i ink) {
	if x < 0 || y < 0 || x >= a.w || y >= a.h {
		return
	}
	row := a.c.cells[(a.y+y)*a.c.w:][:a.c.w]
	x += a.x
	// Half of a wide character cannot stay.
	if row[x].r == 0 && r != 0 {
		row[x-1].r = ' '
	}
	if x+1 < len(row) && row[x+1].r == 0 {
		row[x+1].r = ' '
	}
	row[x].r, row[x].ink = r, i
}

func (a area) fill(r rune, i ink) {
	for y := range a.h {
		for x := range a.w {
			a.put(x, y, r, i)
		}
	}
}

func (a area) tint(p paper) {
	for y := range a.h {
		for x := range a.w {
			a.c.cells[(a.y+y)*a.c.w+a.x+x].paper = p
		}
	}
}

// write draws a line from x, ending in an ellipsis if it is cut, and returns where it ends.
func (a area) write(x, y int, l line) int {
	x = max(x, 0)
	for _, s := range l {
		for glyph, w := range glyphs(s.text) {
			if x+w > a.w {
				a.put(a.w-1, y, '…', s.ink)
				return a.w
			}
			r, size := utf8.DecodeRuneInString(glyph)
			if size < len(glyph) {
				a.c.clusters = append(a.c.clusters, glyph)
				r = -rune(len(a.c.clusters))
			}
			a.put(x, y, r, s.ink)
			if w > 1 {
				a.put(x+1, y, 0, s.ink)
			}
			x += w
		}
	}
	return x
}

func (a area) writeRight(y int, l line) { a.write(a.w-l.width(), y, l) }

func (a area) writeLines(lines []line) {
	for y, l := range lines[:min(len(lines), a.h)] {
		a.write(0, y, l)
	}
}

// centre draws lines in the middle, each centred.
func (a area) centre(lines ...line) {
	for y, l := range lines {
		a.write((a.w-l.width())/2, max(0, (a.h-len(lines))/2)+y, l)
	}
}

// centreBlock centres lines that share their left edge.
func (a area) centreBlock(lines []line) {
	w := 0
	for _, l := range lines {
		w = max(w, l.width())
	}
	a.part(rect{max(0, a.w-w) / 2, max(0, a.h-len(lines)) / 2, a.w, a.h}).writeLines(lines)
}

// panel draws a border with a title and as many facts as fit, and returns the room inside.
func (a area) panel(hue ink, title string, facts ...line) area {
	return a.framed(border, hue, title, facts...)
}

func (a area) framed(edge, hue ink, title string, facts ...line) area {
	for x := range a.w {
		a.put(x, 0, '─', edge)
		a.put(x, a.h-1, '─', edge)
	}
	for y := range a.h {
		a.put(0, y, '│', edge)
		a.put(a.w-1, y, '│', edge)
	}
	a.put(0, 0, '╭', edge)
	a.put(a.w-1, 0, '╮', edge)
	a.put(0, a.h-1, '╰', edge)
	a.put(a.w-1, a.h-1, '╯', edge)
	top := a.row(0).inset()
	x := top.write(0, 0, say(hue, " "+title+" "))
	top = top.part(rect{x - 1, 0, top.w, 1})
	if l := fit(top.w-4, " · ", facts...); len(l) > 0 {
		row := top
		if l = padded(l); l.width() > top.w {
			row = a.row(a.h - 1).inset() // a cut would take a figure's unit, or its last digits
		}
		row.writeRight(0, l)
	}
	return a.part(rect{2, 1, a.w - 4, a.h - 2})
}

func padded(l line) line { return append(say(plain, " "), l...).add(plain, " ") }

// meter is a bar of w cells, filled by a fraction.
func meter(w int, fraction float64, hue ink) line {
	w = max(w, 0)
	n := 0
	if fraction > 0 {
		n = min(w, max(1, int(min(fraction, 1)*float64(w)+0.5)))
	}
	return line{{hue, strings.Repeat("━", n)}, {border, strings.Repeat("─", w-n)}}
}

// pressure is the hue of something that should not fill up.
func pressure(fraction float64, hue ink) ink {
	switch {
	case fraction >= 0.95:
		return bad
	case fraction >= 0.85:
		return warn
	}
	return hue
}

// lines gives a canvas of narrow characters as text.
func (c *canvas) lines() []line {
	lines := make([]line, c.h)
	for i, cell := range c.cells {
		lines[i/c.w] = lines[i/c.w].add(cell.ink, string(cell.r))
	}
	return lines
}
