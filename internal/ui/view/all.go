package view

import (
	"fmt"
	"slices"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/format"
)

// All is the second view: every host and server at once, with a chart for each server as far as there is room.
type All struct {
	*Env
	table              serverTable
	size, hosts, panel draw.Rect
	// cards are the charts' places. The first is for the row firstCard.
	cards     []draw.Rect
	firstCard int
}

// NewAll returns the second view.
func NewAll(env *Env) *All { return &All{Env: env, table: serverTable{Env: env}} }

// Arrange implements View.
func (v *All) Arrange(width, height int) {
	const leastCardRows, mostCardRows, cardWidth = 6, 14, 38
	v.size = draw.Rect{W: width, H: height}
	room, servers := v.size, len(v.Servers.Rows)
	v.hosts, v.cards = draw.Rect{}, nil
	if len(v.Shown.Hosts) > 1 { // the header tells of a single one
		v.hosts = room.CutTop(2 + min(len(v.Shown.Hosts), height/4))
	}
	v.panel = room.CutTop(servers + 3)
	if room.H < leastCardRows {
		v.panel.H += room.H
	} else if servers > 0 {
		down := room.H / leastCardRows
		across := 1
		for across < width/cardWidth && (across*down < servers || across*across < servers) {
			across++
		}
		down = min(down, (servers+across-1)/across)
		for _, row := range room.CutTop(down * mostCardRows).Rows(down) {
			v.cards = append(v.cards, row.Columns(min(across, servers-len(v.cards)))...)
		}
		v.firstCard = v.Servers.At / len(v.cards) * len(v.cards)
		v.cards = v.cards[:min(len(v.cards), servers-v.firstCard)]
		v.Window.Columns = max(1, v.cards[0].W-2)
	}
	v.table.arrange(listRows(v.panel))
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
	for i, card := range v.cards {
		v.drawCard(c, card, v.firstCard+i)
	}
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
		title = draw.Accent
	}
	c.Panel(card, title, s.Name, v.gaugeHeadline(g), v.cursorTime())
	plot := card.Inset(1, 1)
	if v.neverRead(s) {
		c.Centre(plot, draw.Wrap(plot.W-2, nil, draw.Dim, v.ProblemOf(s))...)
	} else {
		v.drawArea(c, plot, g)
		v.drawDeaths(c, plot, v.Axis(plot.W), s)
	}
	edge := card.Row(card.H-1).Inset(1, 0)
	facts := append([]draw.Line{stateCell(s), draw.Say(draw.Dim, maybe.Or(s.Model, ""))}, todayFacts(v.Today.Of(s.ID))...)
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
	card := slices.IndexFunc(v.cards, func(r draw.Rect) bool { return r.Has(p.X, p.Y) })
	switch {
	case v.table.point(p):
		v.ShowServer()
	case card >= 0 && p.Wheel != 0:
		v.Zoom(p.Wheel)
	case card >= 0 && v.firstCard+card != v.Servers.At:
		v.Servers.Choose(v.firstCard + card)
	case card >= 0 && p.Click():
		v.ShowServer()
	}
	return nil
}
