package ui

import (
	"slices"
	"time"
)

// notice is a word on what a key did. It stands in for the keys until the next one, or for a while.
type notice struct {
	line  line
	since time.Time
}

func (m *model) tell(i ink, text string) { m.notice = notice{say(i, text), m.latest.Time} }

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
	case m.notice.line != nil:
		a.write(0, 0, m.notice.line)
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

// playhead shows how far a recording has played.
func (m *model) playhead(w int) line {
	if m.options.Player == nil || m.shown.Time.IsZero() {
		return nil
	}
	first, last := m.options.Player.Span()
	if !m.shown.Time.Before(last) {
		return say(ceilingHue, "the end")
	}
	return meter(w, float64(m.shown.Time.Sub(first))/float64(last.Sub(first)), ceilingHue)
}
