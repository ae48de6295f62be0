package ui

import (
	"fmt"

	"llmtop/internal/monitor"
)

// page is text that scrolls, over the whole screen.
type page struct {
	title string
	lines func(width int) []line
	// event is the one that it tells of, if any.
	event *monitor.Event
	top   int
	// from is the view that it was opened in.
	from view
}

func (m *model) open(p page) {
	if p.from = m.view; m.view == pageView {
		p.from = m.page.from
	}
	m.page, m.view = p, pageView
}

func pageWidth(screen int) int { return min(screen-4, 140) }

func (p *page) draw(panel area) {
	lines := p.lines(pageWidth(panel.w))
	inView := max(panel.h-2, 0)
	p.top = max(0, min(p.top, len(lines)-inView))
	var place line
	if len(lines) > inView {
		place = say(faint, fmt.Sprintf("lines %d–%d of %d", p.top+1, p.top+inView, len(lines)))
	}
	panel.panel(accent, p.title, place).writeLines(lines[p.top:])
}

// section is a heading over paragraphs, or nothing when there are none.
func section(w int, heading, bullet string, i ink, paragraphs []string) []line {
	if len(paragraphs) == 0 {
		return nil
	}
	lines := []line{nil, say(accent, heading)}
	for _, text := range paragraphs {
		lines = append(lines, wrap(w, say(faint, bullet), i, text)...)
	}
	return lines
}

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
