package ui

import "fmt"

func (m *model) draw(screen area) {
	w, h := screen.w, screen.h
	if w < minWidth || h < minHeight {
		screen.centre(wrap(w, nil, plain, fmt.Sprintf("llmtop needs %d×%d; this terminal is %d×%d.", minWidth, minHeight, w, h))...)
		return
	}
	header := m.headerLines(w-2, headerRoom(h))
	banner, urgency := m.banner(w - 2)
	n := needs{header: len(header), banner: len(banner), servers: len(m.table.rows), notice: len(m.noticeLines(w - 2))}
	s := m.selectedServer()
	var gauges []gauge
	var side *gauge
	var facts []entry
	var advice []line
	if s != nil {
		if gauges = m.gauges(s); !m.neverRead(s) {
			facts = serverFacts(s, m.shown.Time)
		}
		n.facts, n.slots, n.events = len(facts), m.slotRows(s), m.countListed()
		if n.slots == 0 && len(gauges) > 0 && w >= sideWidth {
			// With no slots to show, the first gauge has their place.
			side, gauges, n.slots = &gauges[0], gauges[1:], 4
		}
		n.gauges = len(gauges)
		advice = m.adviceLines(s, w-2, h < eventsHeight)
		m.adviceRows = max(m.adviceRows, len(advice))
		n.advice = m.adviceRows
	}
	if m.sweep != nil {
		n.sweep = m.sweep.rows(w - 4)
	}
	p := layout(w, h, n)
	m.window.columns = chartColumns(p.chart)
	m.drawHeader(screen.part(p.header), header)
	screen.part(p.banner).inset().writeLines(banner)
	screen.part(p.banner).tint(urgency)
	top := p.banner.y + p.banner.h
	switch body := screen.part(rect{0, top, w, p.footer.y - top}); {
	case m.view == pageView && !m.helpFloats():
		m.page.draw(body)
	case m.view == eventsView:
		m.drawEventList(body)
	case m.view == runsView:
		m.drawRuns(body)
	case s == nil && m.sweep != nil:
		m.sweep.draw(body)
	case s == nil:
		m.drawEmpty(body)
	default:
		m.drawTable(screen.part(p.table))
		m.drawChart(screen.part(p.chart), s)
		if side != nil {
			m.drawGauge(screen.part(p.slots), *side)
		} else if p.slots.h > 0 {
			m.drawSlots(screen.part(p.slots), s)
		}
		if p.facts.h > 0 {
			m.drawFacts(screen.part(p.facts), facts)
		}
		if p.sweep.h > 0 {
			m.sweep.draw(screen.part(p.sweep))
		}
		for i, r := range p.gauges {
			m.drawGauge(screen.part(r), gauges[i])
		}
		if p.events.h > 0 {
			m.drawEvents(screen.part(p.events))
		}
		screen.part(p.advice).inset().part(rect{0, max(0, p.advice.h-len(advice)), w, h}).writeLines(advice)
	}
	m.drawFooter(screen.part(p.footer).inset(), p.table.h-1)
	switch {
	case m.dialog != nil:
		m.dialog.draw(screen)
	case m.form.open:
		m.form.draw(screen)
	case m.helpFloats():
		m.drawFloatingHelp(screen)
	}
}
