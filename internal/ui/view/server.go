package view

import (
	tea "charm.land/bubbletea/v2"

	"llmtop/internal/monitor"
	"llmtop/internal/ui/draw"
)

// Server is the first view: one server's charts above, and its requests below.
type Server struct {
	*Env
	table    serverTable
	requests requestTable
	size     draw.Rect
	places   serverPlaces
	gauges   []gauge
	callers  []*caller
	advice   []draw.Line
	// adviceRows stay once they have been needed for a server, so that the screen holds still.
	adviceRows int
	adviceFor  string
}

// NewServer returns the first view.
func NewServer(env *Env) *Server {
	return &Server{Env: env, table: serverTable{Env: env}, requests: requestTable{Env: env}}
}

// Arrange implements View.
func (v *Server) Arrange(width, height int) {
	s := v.Servers.Selected()
	resized := width != v.size.W || height != v.size.H
	v.size = draw.Rect{W: width, H: height}
	if s == nil {
		v.places = serverPlaces{}
		return
	}
	if resized || s.ID != v.adviceFor {
		v.adviceRows, v.adviceFor = 0, s.ID
		v.requests.list = list{}
	}
	v.gauges = v.gaugesOf(s)
	v.advice = v.adviceLines(s, width-2)
	v.advice = draw.AtMost(max(2, height/10), v.advice)
	v.adviceRows = max(v.adviceRows, len(v.advice))
	needs := serverNeeds{servers: len(v.Servers.Rows), advice: v.adviceRows, gauges: len(v.gauges), events: v.notableEvents()}
	// The lanes are as wide as the chart, and the chart's height depends on their number.
	v.Window.Columns = chartPlaces(layOutServer(v.size, needs).chart, false, 0).decode.W
	v.callers = v.lanesOf(s, v.Axis(v.Window.Columns), mostLanes(height))
	needs.lanes = len(v.callers)
	v.places = layOutServer(v.size, needs)

	rows := v.places.table.Inset(3, 0)
	heading := rows.CutTop(1)
	v.table.arrange(heading, rows)
	v.requests.arrangeIn(v.places.requests, func(r *monitor.Request) bool { return servedBy(r, s) })
}

// View implements View.
func (v *Server) View() string {
	c, p, s := v.Canvas, v.places, v.Servers.Selected()
	whole := c.Reset(v.size.W, v.size.H)
	if s == nil {
		v.drawNoServer(c, whole)
		return c.Render(v.Theme)
	}
	v.table.draw(c)
	v.drawCharts(c, p.chart, s, v.callers)
	v.drawSide(c, p.side, s)
	for i, place := range p.gauges {
		v.drawGauge(c, place, v.gauges[i])
	}
	v.requests.drawFor(c, p.requests, s)
	v.drawRecentEvents(c, p.events)
	c.WriteLines(p.advice.Inset(1, 0), v.advice)
	return c.Render(v.Theme)
}

// Actions implements View.
func (v *Server) Actions() []Action {
	s := v.Servers.Selected()
	if s == nil {
		return nil
	}
	actions := append(v.table.actions(), On(KeyInfo, "details", v.openDetails))
	if len(v.hintsOf(s)) > 0 {
		actions = append(actions, On(KeyDismiss, "", func() {
			v.hideHint(s)
			v.adviceRows = 0
		}))
	}
	return actions
}

// Point implements View.
func (v *Server) Point(p Pointer) tea.Cmd {
	if v.Servers.Selected() == nil {
		return nil
	}
	switch {
	case v.table.point(p):
		v.openDetails()
	case v.places.chart.Has(p.X, p.Y):
		v.pointAtChart(chartPlaces(v.places.chart, false, 0).decode, p)
	case v.places.requests.Has(p.X, p.Y):
		v.requests.pointInPanel(p)
	}
	for _, place := range v.places.gauges {
		if place.Has(p.X, p.Y) {
			v.pointAtChart(place.Inset(1, 1), p)
		}
	}
	return nil
}

// pointAtChart reads a chart out where it is clicked, and zooms with the wheel.
func (e *Env) pointAtChart(plot draw.Rect, p Pointer) {
	if p.Wheel != 0 {
		e.Zoom(p.Wheel)
		return
	}
	column := max(0, min(p.X-plot.X, plot.W-1))
	e.Point(e.Axis(plot.W).Start(column))
}
