package ui

import (
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
)

// drawEmpty is the screen with no server on it.
func (m *model) drawEmpty(a area) {
	var outages []line
	down := 0
	for i := range m.shown.Hosts {
		if h := &m.shown.Hosts[i]; h.Problem != nil {
			outages, down = append(outages, wrap(min(a.w-2, 76), say(bad, "× "), plain, outage(h))...), down+1
		}
	}
	switch {
	case m.shown.Time.IsZero():
		a.centre(say(dim, "Looking for servers…"))
		return
	case len(m.shown.Servers) > 0:
		a.centre(say(plain, "No server matches "+m.table.filter+"."), say(dim, "Esc shows them all again."))
		return
	case m.options.Player != nil:
		a.centre(say(dim, "No server was running at this point of the recording."))
		return
	case down > 0 && down == len(m.shown.Hosts):
		a.centreBlock(append(outages, nil, say(dim, "  llmtop keeps trying.")))
		return
	}
	lines := []line{
		say(strong, "No LLM server found yet"),
		say(dim, "One that starts later appears here by itself."),
		nil,
	}
	for _, e := range []entry{
		{"llmtop HOST:8080", "watch a server by its address"},
		{"llmtop ssh://HOST", "watch another machine"},
		{"llmtop doctor", "learn why one is not found"},
		{"llmtop demo", "play a recording of real servers"},
	} {
		lines = append(lines, say(accent, padRight(e.name, 20)).add(dim, e.value))
	}
	if down > 0 {
		lines = append(append(lines, nil), outages...)
	}
	for _, h := range m.shown.Hosts {
		for _, n := range h.Notes {
			lines = append(append(lines, nil), wrap(min(a.w-2, 56), say(faint, "· "), dim, n.Message)...)
		}
	}
	a.centreBlock(lines)
}

// neverRead is true of a server with a problem and no past to chart.
func (m *model) neverRead(s *monitor.Server) bool { return s.Problem != nil && !m.has(timeline.Decode) }

// drawProblem stands in the chart's place.
func (m *model) drawProblem(panel area, s *monitor.Server) {
	a := panel.panel(dim, "server", m.cursorTime(), say(faint, address(s)))
	w := min(a.w, 64)
	lines := append([]line{say(strong, s.Name+"  ").add(stateCell(s)[0].ink, string(s.State))}, wrap(w, nil, plain, m.problemOf(s))...)
	hints := append([]line{nil}, wrap(w, nil, dim, "llmtop keeps trying, and shows it once it can be read.")...)
	if s.State == monitor.Down {
		hints = append(hints, say(accent, "llmtop doctor").add(dim, " lists the servers."))
	}
	if live(m) && s != m.table.gone && a.h >= len(lines)+len(hints) {
		lines = append(lines, hints...)
	}
	a.centre(lines...)
}
