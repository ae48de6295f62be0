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
	// whole is set once it has been drawn with nothing left to scroll to.
	whole bool
	// from is the view that it was opened in.
	from view
}

func (m *model) open(p page) {
	if p.from = m.view; m.view == pageView {
		p.from = m.page.from
	}
	m.page, m.view = p, pageView
}

func scrolls(m *model) bool { return !m.page.whole && !m.helpFloats() }

func pageWidth(screen int) int { return min(screen-4, 140) }

func (p *page) draw(panel area) {
	lines := p.lines(pageWidth(panel.w))
	inView := max(panel.h-2, 0)
	p.top = max(0, min(p.top, len(lines)-inView))
	var place line
	if p.whole = len(lines) <= inView; !p.whole {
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
