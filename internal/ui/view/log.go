package view

import (
	"slices"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/monitor"
	"llmtop/internal/ui/draw"
)

// mostLogLines is how many a log's page keeps.
const mostLogLines = 2000

// OpenLog follows a server's log. tail gives its last lines, masked as in a post-mortem.
func (e *Env) OpenLog(s *monitor.Server, tail func() ([]string, error)) tea.Cmd {
	log := &logText{status: "Reading the log…"}
	page := e.newTextPage("log of "+s.Name+", followed, without prompts or keys", func(width int) []string { return log.rowsFor(e.Theme, width) })
	page.follow = true
	reading := false
	page.Refresh = func() tea.Cmd {
		if reading || e.Paused {
			return nil
		}
		reading = true
		return e.Job(func() Result {
			lines, err := tail()
			return func() tea.Cmd {
				reading = false
				log.add(lines, err)
				return nil
			}
		})
	}
	e.Open(page)
	return page.Refresh()
}

// logText is the lines of a log that have been seen, and their rows for one width and theme.
type logText struct {
	lines  []string
	status string

	rows  []string
	width int
	theme *draw.Theme
	// drawn is how many of the lines are in rows.
	drawn int
}

// add appends what is new in a tail. Where nothing of it was seen before, lines may lie between.
func (l *logText) add(tail []string, err error) {
	l.status = "The log has no line that is safe to show yet. Lines that could hold a prompt are left out."
	if err != nil {
		l.status = sentence(err.Error())
	}
	seen := overlap(l.lines, tail)
	if seen == 0 && len(l.lines) > 0 && len(tail) > 0 {
		l.lines = append(l.lines, "…")
	}
	l.lines = append(l.lines, tail[seen:]...)
	if len(l.lines) > mostLogLines {
		l.lines, l.theme = append(l.lines[:0], l.lines[len(l.lines)-mostLogLines/2:]...), nil
	}
}

// overlap is how many of the first lines of tail are the last of seen.
func overlap(seen, tail []string) int {
	for n := min(len(seen), len(tail)); n > 0; n-- {
		if slices.Equal(seen[len(seen)-n:], tail[:n]) {
			return n
		}
	}
	return 0
}

func (l *logText) rowsFor(theme *draw.Theme, width int) []string {
	if len(l.lines) == 0 {
		return theme.RenderAll(draw.Wrap(width, nil, draw.Dim, l.status))
	}
	if theme != l.theme || width != l.width {
		l.rows, l.drawn, l.theme, l.width = nil, 0, theme, width
	}
	for _, line := range l.lines[l.drawn:] {
		l.rows = append(l.rows, theme.RenderAll(draw.Wrap(width, nil, draw.Plain, line))...)
	}
	l.drawn = len(l.lines)
	return l.rows
}
