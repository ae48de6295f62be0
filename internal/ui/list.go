package ui

import (
	"fmt"
)

// list is a selection in rows that scroll, over the whole screen.
type list struct{ at, top int }

func (l *list) draw(panel area, title, empty string, rows int, heading line, lines func(skip, n int) []line) {
	if rows == 0 {
		panel.panel(accent, title).centre(say(dim, empty))
		return
	}
	l.at = max(0, min(l.at, rows-1))
	a := panel.panel(accent, title, say(faint, fmt.Sprintf("%d of %d", l.at+1, rows)))
	if heading != nil {
		a.write(2, 0, heading)
		a = a.part(rect{0, 1, a.w, a.h})
	}
	l.top = scrollTo(l.top, l.at, rows, a.h)
	a.part(rect{2, 0, a.w, a.h}).writeLines(lines(l.top, a.h))
	a.put(0, l.at-l.top, '▸', accent)
	a.row(l.at - l.top).tint(selected)
}

// scrollTo gives the first of the rows in view that keeps one of them there.
func scrollTo(top, at, rows, inView int) int {
	return max(0, min(max(top, at-inView+1), at, rows-inView))
}

// caption gives the last rows to words on a list's selection, and returns the rest.
func (a area) caption(rows int, lines []line) area {
	a.part(rect{1, a.h - rows, a.w - 2, rows}).writeLines(atMost(max(rows, 1), lines))
	return a.part(rect{0, 0, a.w, a.h - rows})
}
