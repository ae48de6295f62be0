package view

import (
	"slices"
	"strconv"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/scene"
)

// arrangeIn fills a panel of another view with the newest requests that match. It has no selection, and scrolls by the wheel.
func (t *requestTable) arrangeIn(panel draw.Rect, match func(*monitor.Request) bool) {
	rows := panel.Inside()
	heading := rows.CutTop(1)
	t.collect(t.list.top+rows.H, match)
	t.list.at = t.list.top
	elsewhere := func(place int32) bool { return t.Requests.At(int(place)).Shared.ServerID != t.at(0).Shared.ServerID }
	t.arrange(heading, rows, slices.ContainsFunc(t.listed, elsewhere))
}

func (t *requestTable) drawFor(c *draw.Canvas, panel draw.Rect, s *monitor.Server) {
	if panel.H == 0 {
		return
	}
	room := c.Panel(panel, draw.Prompt, "requests", append([]draw.Line{t.scrolledBy()}, todayFacts(t.Today(s.ID))...)...)
	if len(t.listed) > 0 {
		t.draw(c)
		return
	}
	c.Centre(room, draw.Wrap(min(room.W, 70), nil, draw.Dim, noRequests(s))...)
}

func noRequests(s *monitor.Server) string {
	switch s.State {
	case monitor.Busy:
		return "It is at work, but does not tell its requests apart."
	case monitor.Idle, monitor.Sleeping, monitor.Loading:
		return "No request yet. Each one shows here as it comes."
	}
	return "No request has been seen."
}

func todayFacts(t scene.Totals) []draw.Line {
	if t.Requests == 0 {
		return nil
	}
	// A sum of nothing is one of counts that the server does not tell.
	facts := []draw.Line{
		fact("today ", strconv.FormatInt(t.Requests, 10), ""),
		fact("", format.Marked(maybe.NonZero(t.PromptTokens), t.Estimated, format.Count), " in"),
		fact("", format.Marked(maybe.NonZero(t.GenTokens), t.Estimated, format.Count), " out"),
		fact("", format.Figure(t.EnergyWh, format.Energy), ""),
	}
	if t.RecomputedSeconds >= 1 {
		facts = append(facts, draw.Say(draw.Warn, format.Seconds(t.RecomputedSeconds)).Add(draw.Dim, " lost to cache misses"))
	}
	return facts
}

// scrolledBy says where the list stands, unless it and the charts are at the present.
func (t *requestTable) scrolledBy() draw.Line {
	switch {
	case t.list.top > 0:
		return draw.Say(draw.Warn, "↑ "+strconv.Itoa(t.list.top)+" newer")
	case t.Window.Scrolled():
		return draw.Say(draw.Warn, "as it is now")
	}
	return nil
}

// pointInPanel scrolls, or opens the request that is clicked.
func (t *requestTable) pointInPanel(p Pointer) {
	t.list.top = max(0, t.list.top+p.Wheel*wheelRows)
	row := p.Y - t.list.rows.Y
	if p.Click() && row >= 0 && row < len(t.inView) {
		t.openRequest(t.inView[row])
	}
}

// activity fills the room that a view's charts have no use for, with every server's newest requests and the events.
type activity struct {
	table            requestTable
	requests, events draw.Rect
}

func (a *activity) arrange(room draw.Rect) {
	a.requests, a.events = draw.Rect{}, draw.Rect{}
	notable := a.table.notableEvents()
	switch {
	case room.H < leastRequestRows, a.table.Requests.Len() == 0:
		a.events = room
		return
	case notable > 0 && room.W >= wideScreen:
		a.events = room.CutRight(sideWidth(room.W))
	case notable > 0 && room.H >= 2*leastRequestRows:
		a.events = room.CutBottom(2 + min(notable, room.H/4))
	}
	a.requests = room
	a.table.arrangeIn(room, func(*monitor.Request) bool { return true })
}

func (a *activity) draw(c *draw.Canvas) {
	if a.requests.H > 0 {
		c.Panel(a.requests, draw.Prompt, "requests", a.table.scrolledBy())
		a.table.draw(c)
	}
	a.table.drawRecentEvents(c, a.events)
}

func (a *activity) point(p Pointer) {
	if a.requests.Has(p.X, p.Y) {
		a.table.pointInPanel(p)
	}
}
