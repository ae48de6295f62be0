package ui

import (
	"fmt"
	"strconv"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/view"
)

// header is the selected server's host, the tabs and the banner.
func (m *model) header(banner []draw.Line, urgency draw.Paper) string {
	c := m.env.Canvas
	room := c.Reset(m.screen.size.W, 2+len(banner))
	top := room.CutTop(1).Inset(1, 0)
	c.Write(top.CutLeft(len("llmtop  ")), draw.Say(draw.Accent, "llmtop"))
	if !m.scene.Now().IsZero() {
		c.WriteRight(top.CutRight(len(time.TimeOnly)+2), draw.Say(draw.Dim, m.scene.Now().Local().Format(time.TimeOnly)))
	}
	if host := m.hostInView(); host != nil {
		c.Write(top, view.HostLine(host, 0, top.W))
	}

	row := room.CutTop(1)
	places := tabPlaces(row)
	for t, place := range places {
		c.Write(place, draw.Say(draw.Accent, " "+strconv.Itoa(t+1)).Add(draw.Dim, " "+tabNames[t]))
	}
	c.Tint(places[m.tab], draw.Tab)
	last := places[tabs-1]
	row = row.Inset(1, 0).From(last.X + last.W)
	c.WriteRight(row, draw.Fit(row.W, "  ", m.status(row.W)...))

	c.WriteLines(room.Inset(1, 0), banner)
	c.Tint(room, urgency)
	return c.Render(m.env.Theme)
}

func tabPlaces(row draw.Rect) [tabs]draw.Rect {
	gap := min(row.W/100, 1)
	var places [tabs]draw.Rect
	for t, name := range tabNames {
		places[t] = row.CutLeft(len(" 1 ") + len(name) + 1)
		row.CutLeft(gap)
	}
	return places
}

// hostInView is the selected server's, or else the first.
func (m *model) hostInView() *monitor.Host {
	if s := m.scene.Servers.Selected(); s != nil {
		return m.scene.HostOf(s)
	}
	if len(m.scene.Shown.Hosts) == 0 {
		return nil
	}
	return &m.scene.Shown.Hosts[0]
}

// status is what keeps the screen from the present, or from showing everything.
func (m *model) status(width int) []draw.Line {
	var parts []draw.Line
	if m.scene.Paused {
		parts = append(parts, draw.Say(draw.Warn, "paused"))
	}
	if m.options.Player != nil {
		label := draw.Say(draw.Ceiling, "▸ "+m.options.Label)
		if m.playback.speed != 1 {
			label = label.Add(draw.Plain, fmt.Sprintf(" %g×", m.playback.speed))
		}
		parts = append(parts, label)
	}
	if list := m.filtered(); list != nil && list.Filter() != "" {
		parts = append(parts, draw.Say(draw.Warn, "/"+list.Filter()))
	}
	down := 0
	for _, host := range m.scene.Shown.Hosts {
		if host.Problem != nil {
			down++
		}
	}
	if down > 0 && len(m.scene.Shown.Hosts) > 1 {
		parts = append(parts, draw.Say(draw.Bad, fmt.Sprintf("%d of %d hosts down", down, len(m.scene.Shown.Hosts))))
	}
	if servers := &m.scene.Servers; m.tab == serverTab && len(servers.Rows) > view.ServerRows(m.screen.body.H) {
		parts = append(parts, draw.Say(draw.Faint, fmt.Sprintf("server %d of %d", servers.At+1, len(servers.Rows))))
	}
	return append(parts, m.playhead(min(width/2, 28)))
}
