package ui

import (
	"slices"
	"time"
)

// notice is a word on what a key did. It stands in for the keys until the next one, or for a while.
type notice struct {
	ink   ink
	text  string
	since time.Time
}

// maxFooter is how many rows a notice can take.
const maxFooter = 3

// noticeLines wraps the notice, as the way out of a trouble is told at its end.
func (m *model) noticeLines(w int) []line {
	if m.notice.text == "" || m.filter != nil || measuring(m) && m.view == mainView {
		return nil
	}
	lines := wrap(w, nil, m.notice.ink, m.notice.text)
	if len(lines) > maxFooter {
		lines = []line{lines[0].add(m.notice.ink, "…"), lines[len(lines)-2], lines[len(lines)-1]}
	}
	return lines
}

func (m *model) tell(i ink, text string) { m.notice = notice{i, text, m.latest.Time} }

func keyHint(key, word string) line { return line{{accent, key}, {dim, " " + word}} }

func (m *model) drawFooter(a area, rowsInView int) {
	switch {
	case m.filter != nil:
		a.write(0, 0, say(accent, "/"))
		keys := fit(a.w/2, "  ", keyHint("enter", "keep"), keyHint("esc", "clear"))
		drawInput(a.part(rect{1, 0, a.w - keys.width() - 2, 1}), m.filter)
		a.writeRight(0, keys)
		return
	case measuring(m) && m.view == mainView:
		m.drawMeasurement(a)
		return
	case m.notice.text != "":
		a.writeLines(m.noticeLines(a.w))
		return
	}
	right := keyHint("?", "help")
	if m.view == mainView {
		right = fit(a.w, "  ", m.playhead(a.w/6), m.tableNote(rowsInView), right, keyHint("q", "quit"))
	}
	var hints []line
	for _, c := range m.commands {
		taken := slices.ContainsFunc(hints, func(l line) bool { return l[0].text == c.Help().Key })
		if c.short != "" && c.views&m.view != 0 && c.applies(m) && !taken {
			hints = append(hints, keyHint(c.Help().Key, c.short))
		}
	}
	if rows := flow(a.w-right.width()-2, "  ", hints); len(rows) > 0 {
		a.write(0, 0, rows[0])
	}
	a.writeRight(0, right)
}

// playhead shows the day of a recording, and how far it has played.
func (m *model) playhead(w int) line {
	if m.options.Player == nil || m.shown.Time.IsZero() {
		return nil
	}
	first, last := m.options.Player.Span()
	day := say(dim, m.shown.Time.Local().Format("Jan 2 "))
	if !m.shown.Time.Before(last) {
		return day.add(ceilingHue, "the end")
	}
	return append(day, meter(w-day.width(), float64(m.shown.Time.Sub(first))/float64(last.Sub(first)), ceilingHue)...)
}
