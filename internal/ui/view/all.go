package view

import (
	"fmt"
	"slices"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
)

// All is the second view: every host and server at once, with a chart for each server as far as there is room.
type All struct {
	*Env
	table              serverTable
	activity           activity
	size, hosts, panel draw.Rect
	cards              []card
}

// card is a server's chart, and with room the panel of its memory.
type card struct {
	row         int
	chart, side draw.Rect
}

const leastCardRows, mostCardRows, cardWidth = 6, 13, 38

// NewAll returns the second view.
func NewAll(env *Env) *All {
	return &All{Env: env, table: serverTable{Env: env}, activity: activity{table: requestTable{Env: env}}}
}

// Arrange implements View.
func (v *All) Arrange(width, height int) {
	v.size = draw.Rect{W: width, H: height}
	room := v.size
	v.hosts, v.cards = draw.Rect{}, v.cards[:0]
	if len(v.Shown.Hosts) > 1 { // the header tells of a single one
		v.hosts = room.CutTop(2 + min(len(v.Shown.Hosts), height/4))
	}
	v.panel = room.CutTop(len(v.Servers.Rows) + 3)
	if room.H < leastCardRows {
		v.panel.H += room.CutTop(room.H).H
	} else {
		room = v.arrangeCards(room)
	}
	v.activity.arrange(room)
	v.table.arrange(listRows(v.panel))
}

// arrangeCards puts the charts one under another, on one time axis, or in a grid where there are too many for that.
// It returns the room that they have no use for.
func (v *All) arrangeCards(room draw.Rect) draw.Rect {
	var rows []int
	for row, s := range v.Servers.Rows {
		if !v.neverRead(s) {
			rows = append(rows, row)
		}
	}
	if len(rows) == 0 {
		return room
	}
	down := min(room.H/leastCardRows, len(rows))
	across := max(1, min(room.W/cardWidth, (len(rows)+down-1)/down))
	down = min(down, (len(rows)+across-1)/across)
	// Where not all fit, the page with the selected server is shown.
	selected, _ := slices.BinarySearch(rows, v.Servers.At)
	perPage := across * down
	rows = rows[min(selected, len(rows)-1)/perPage*perPage:]

	grid := room.CutTop(down * mostCardRows)
	if room.H < leastRequestRows {
		grid.H += room.CutTop(room.H).H
	}
	for _, band := range grid.Rows(down) {
		for _, place := range band.Columns(across) {
			if len(v.cards) == len(rows) {
				break
			}
			c := card{row: rows[len(v.cards)], chart: place}
			if across == 1 && place.W >= sideScreen {
				c.side = c.chart.CutRight(sideWidth(place.W))
			}
			v.cards = append(v.cards, c)
		}
	}
	v.Window.Columns = max(1, v.cards[0].chart.W-2)
	return room
}

// View implements View.
func (v *All) View() string {
	c := v.Canvas
	whole := c.Reset(v.size.W, v.size.H)
	if len(v.Servers.Rows) == 0 {
		v.drawNoServer(c, whole)
		return c.Render(v.Theme)
	}
	v.drawHosts(c)
	c.Panel(v.panel, draw.Accent, "servers", append(v.census(), v.table.list.place())...)
	v.table.draw(c)
	for _, card := range v.cards {
		v.drawCard(c, card.chart, card.row)
		v.drawSide(c, card.side, v.Servers.Rows[card.row])
	}
	v.activity.draw(c)
	return c.Render(v.Theme)
}

// census counts the servers that work, and those in trouble.
func (v *All) census() []draw.Line {
	busy, troubled := 0, 0
	for _, s := range v.Servers.Rows {
		switch s.State {
		case monitor.Busy:
			busy++
		case monitor.Down, monitor.Stalled, monitor.Unauthorized:
			troubled++
		}
	}
	facts := []draw.Line{headline(fmt.Sprint(busy), fmt.Sprintf(" of %d busy", len(v.Servers.Rows)))}
	if troubled > 0 {
		facts = append(facts, draw.Say(draw.Bad, fmt.Sprintf("%d in trouble", troubled)))
	}
	return facts
}

func (v *All) drawHosts(c *draw.Canvas) {
	if v.hosts.H == 0 {
		return
	}
	room := c.Panel(v.hosts, draw.Load, "hosts", headline(fmt.Sprint(len(v.Shown.Hosts)), "")).From(1)
	nameWidth := 0
	for _, host := range v.Shown.Hosts {
		nameWidth = min(max(nameWidth, draw.Width(host.Name)), 24)
	}
	// Those that are down come first, where not all are in view.
	hosts := slices.Clone(v.Shown.Hosts)
	if len(hosts) > room.H {
		slices.SortStableFunc(hosts, func(a, b monitor.Host) int { return len(maybe.Or(b.Problem, "")) - len(maybe.Or(a.Problem, "")) })
	}
	for y := range min(len(hosts), room.H) {
		c.Write(room.Row(y), HostLine(&hosts[y], nameWidth, room.W))
	}
}

func (v *All) drawCard(c *draw.Canvas, card draw.Rect, row int) {
	s := v.Servers.Rows[row]
	g := gauge{
		hue: draw.Decode, key: timeline.KeyOf(s), metric: timeline.Decode, write: format.Rate, unit: " tok/s",
		estimated: slices.Contains(s.Estimated, monitor.FigureDecodeTokS),
	}
	g.now = headline(format.Marked(s.DecodeTokS, g.estimated, format.Rate), g.unit)
	if v.chartsCPU(s) {
		g = cpuGauge(s)
		g.now[1].Text = " CPU"
	}
	title := draw.Dim
	if row == v.Servers.At {
		title = draw.Decode
	}
	c.Panel(card, title, s.Name, v.gaugeHeadline(g), v.cursorTime())
	plot := card.Inset(1, 1)
	v.drawArea(c, plot, g)
	v.drawDeaths(c, plot, v.Axis(plot.W), s)
	edge := card.Row(card.H-1).Inset(1, 0)
	facts := append([]draw.Line{stateCell(s), draw.Say(draw.Dim, maybe.Or(s.Model, ""))}, todayFacts(v.Today(s.ID))...)
	c.Write(edge, draw.Padded(draw.Fit(edge.W-2, " · ", facts...)))
}

// Actions implements View.
func (v *All) Actions() []Action {
	if v.Servers.Selected() == nil {
		return nil
	}
	return append(v.table.actions(), On(KeyOpen, "open", v.ShowServer), On(KeyInfo, "", v.openDetails))
}

// Point implements View.
func (v *All) Point(p Pointer) tea.Cmd {
	at := slices.IndexFunc(v.cards, func(c card) bool { return c.chart.Has(p.X, p.Y) })
	v.activity.point(p)
	switch {
	case v.table.point(p):
		v.ShowServer()
	case at >= 0 && p.Wheel != 0:
		v.Zoom(p.Wheel)
	case at >= 0 && v.cards[at].row != v.Servers.At:
		v.Servers.Choose(v.cards[at].row)
	case at >= 0 && p.Click():
		v.ShowServer()
	}
	return nil
}
