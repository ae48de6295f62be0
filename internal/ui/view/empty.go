package view

import (
	"slices"

	"llmtop/internal/monitor"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/scene"
)

// drawNoServer is a view with no server to show.
func (e *Env) drawNoServer(c *draw.Canvas, room draw.Rect) {
	var outages []draw.Line
	down := 0
	for i := range e.Shown.Hosts {
		host := &e.Shown.Hosts[i]
		if host.Problem != nil {
			outages = append(outages, draw.Wrap(min(room.W-2, 76), draw.Say(draw.Bad, "× "), draw.Plain, scene.Outage(host))...)
			down++
		}
	}
	switch {
	case e.Now().IsZero():
		c.Centre(room, draw.Say(draw.Dim, "Looking for servers…"))
	case len(e.Shown.Servers) > 0:
		c.Centre(room, draw.Say(draw.Plain, "No server matches "+e.Servers.Filter+"."), draw.Say(draw.Dim, "Esc shows them all again."))
	case e.Recorded:
		c.Centre(room, draw.Say(draw.Dim, "No server was running at this point of the recording."))
	case down > 0 && down == len(e.Shown.Hosts):
		c.CentreBlock(room, append(outages, nil, draw.Say(draw.Dim, "  llmtop keeps trying.")))
	default:
		c.CentreBlock(room, e.welcome(min(room.W-2, 56), outages))
	}
}

func (e *Env) welcome(width int, outages []draw.Line) []draw.Line {
	lines := []draw.Line{
		draw.Say(draw.Strong, "No LLM server found yet"),
		draw.Say(draw.Dim, "One that starts later appears here by itself."),
		nil,
	}
	for _, way := range []entry{
		{"llmtop HOST:8080", "watch a server by its address"},
		{"llmtop ssh://HOST", "watch another machine"},
		{"llmtop doctor", "learn why one is not found"},
		{"llmtop demo", "play a recording of real servers"},
	} {
		lines = append(lines, draw.Say(draw.Accent, draw.PadRight(way.name, 20)).Add(draw.Dim, way.value))
	}
	if len(outages) > 0 {
		lines = append(append(lines, nil), outages...)
	}
	for _, host := range e.Shown.Hosts {
		for _, note := range host.Notes {
			lines = append(append(lines, nil), draw.Wrap(width, draw.Say(draw.Faint, "· "), draw.Dim, note.Message)...)
		}
	}
	return lines
}

// drawProblem stands in the chart's place.
func (e *Env) drawProblem(c *draw.Canvas, panel draw.Rect, s *monitor.Server) {
	room := c.Panel(panel, draw.Dim, "problem", e.cursorTime(), draw.Say(draw.Faint, address(s)))
	width := min(room.W, 64)
	lines := []draw.Line{slices.Concat(draw.Say(draw.Strong, s.Name+"  "), stateCell(s))}
	lines = append(lines, draw.Wrap(width, nil, draw.Plain, e.ProblemOf(s))...)
	hints := append([]draw.Line{nil}, draw.Wrap(width, nil, draw.Dim, "llmtop keeps trying, and shows it once it can be read.")...)
	if s.State == monitor.Down {
		hints = append(hints, draw.Say(draw.Accent, "llmtop doctor").Add(draw.Dim, " lists the servers."))
	}
	stillWatched := !e.Recorded && !e.Servers.IsGone(s)
	if stillWatched && room.H >= len(lines)+len(hints) {
		lines = append(lines, hints...)
	}
	c.Centre(room, lines...)
}
