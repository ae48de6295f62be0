package ui

import tea "charm.land/bubbletea/v2"

// dialog is a question, or with no yes, a message.
type dialog struct {
	hue        ink
	title      string
	paragraphs []string
	// verb says what yes does.
	verb string
	yes  func() tea.Cmd
}

func (m *model) fail(title string, err error) {
	m.dialog = &dialog{hue: bad, title: title, paragraphs: []string{err.Error()}}
}

// answer takes only y for yes: Enter is too easily pressed for something else.
func (m *model) answer(key string) tea.Cmd {
	d := m.dialog
	switch {
	case d.yes != nil && (key == "y" || key == "Y"):
		m.dialog = nil
		return d.yes()
	case d.yes == nil || key == "n" || key == "N" || key == "esc" || key == "q":
		m.dialog = nil
	}
	return nil
}

func (d *dialog) draw(screen area) {
	w := min(screen.w-4, 72)
	var lines []line
	for _, text := range d.paragraphs {
		lines = append(append(lines, wrap(w-6, nil, plain, text)...), nil)
	}
	keys := keyHint("esc", "close")
	if d.yes != nil {
		keys = fit(w, "   ", keyHint("y", d.verb), keyHint("n", "cancel"))
	}
	a := popUp(screen, w, len(lines)+1, d.hue, d.title)
	a.part(rect{0, 0, a.w, a.h - 1}).writeLines(lines)
	a.write(0, a.h-1, keys)
}

// popUp dims the screen, and clears a panel in its middle with room for some rows.
func popUp(screen area, w, rows int, hue ink, title string) area {
	for i := range screen.c.cells {
		screen.c.cells[i].ink, screen.c.cells[i].paper = border, blank
	}
	h := min(rows+4, screen.h)
	box := screen.part(rect{(screen.w - w) / 2, (screen.h - h) / 2, w, h})
	screen.part(rect{box.x - 1, box.y, w + 2, h}).fill(' ', plain)
	inside := box.framed(hue, hue, title)
	return inside.part(rect{1, 1, inside.w - 2, inside.h - 2})
}
