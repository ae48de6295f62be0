package ui

import (
	"strconv"
	"unicode/utf8"
)

// painter turns each canvas into what the terminal needs to get there from the one before.
//
// It stands in for bubbletea's renderer, which parses a frame's text back into
// cells and then ticks for half a second: that took more CPU than all of btop.
type painter struct {
	// shown is what the terminal has; empty when that is not known.
	shown []cell
	w     int
	theme *theme
	pen   pen
	// x and y are the cursor's place; y is -1 when it is not known.
	x, y int
	out  []byte
}

func (p *painter) forget() { p.shown = p.shown[:0] }

func (p *painter) paint(c *canvas, t *theme) []byte {
	p.out = p.out[:0]
	if len(p.shown) != len(c.cells) || p.w != c.w || p.theme != t {
		p.out = append(p.out, "\x1b[m\x1b[2J"...)
		p.shown, p.w, p.theme, p.pen, p.y = p.shown[:0], c.w, t, pen{}, -1
		for range c.cells {
			p.shown = append(p.shown, cell{r: ' '})
		}
	}
	for y := range c.h {
		row, shown := c.cells[y*c.w:][:c.w], p.shown[y*c.w:][:c.w]
		for x, next := range row {
			if next.r == ' ' {
				next.ink = plain
			}
			// A cluster's number can stand for another than in the last frame.
			if next == shown[x] && next.r >= 0 {
				continue
			}
			if shown[x] = next; next.r != 0 || t.ascii {
				p.move(x, y)
				p.put(c, next)
			}
		}
	}
	return p.out
}

func (p *painter) move(x, y int) {
	switch {
	case y == p.y && x == p.x:
	case y == p.y && x == p.x+1:
		p.out = append(p.out, "\x1b[C"...)
	case y == p.y && x > p.x:
		p.out = append(strconv.AppendInt(append(p.out, "\x1b["...), int64(x-p.x), 10), 'C')
	default:
		p.out = append(strconv.AppendInt(append(p.out, "\x1b["...), int64(y+1), 10), ';')
		p.out = append(strconv.AppendInt(p.out, int64(x+1), 10), 'H')
	}
	p.x, p.y = x, y
}

func (p *painter) put(c *canvas, next cell) {
	// Any colour of ink draws a space.
	if pen := p.theme.pens[next.paper][next.ink]; pen != p.pen && (next.r != ' ' || next.paper != blank || p.pen.heavy) {
		if p.pen.heavy || p.pen.coloured && !pen.coloured {
			p.out = append(p.out, "\x1b[m"...)
		}
		p.out, p.pen = append(p.out, pen.start...), pen
	}
	switch {
	case p.theme.ascii && (next.r <= 0 || next.r > '~'):
		p.out = append(p.out, asciiFor(next.r))
	case next.r < 0:
		p.out, p.y = append(p.out, c.clusters[-next.r-1]...), -1
	default:
		if p.out = utf8.AppendRune(p.out, next.r); next.r > '~' && !ownSymbol(next.r) {
			p.y = -1 // it may be wide, or this terminal may think so
		}
	}
	p.x++
}
