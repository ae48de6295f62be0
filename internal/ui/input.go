package ui

import (
	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"
)

func newInput(value string) textinput.Model {
	input := textinput.New()
	input.CharLimit = 200
	input.KeyMap.Paste.SetEnabled(false) // it would run a clipboard program; the terminal's paste works
	input.SetVirtualCursor(false)
	input.SetValue(value)
	input.Focus()
	return input
}

// drawInput shows the part of the text that has the cursor.
func drawInput(a area, input *textinput.Model) {
	text, at := []rune(input.Value()), input.Position()
	for at > 0 && width(string(text[:at])) >= a.w-1 {
		text, at = text[1:], at-1
	}
	a.write(0, 0, say(plain, string(text)))
	a.part(rect{width(string(text[:at])), 0, 1, 1}).tint(caret)
}

func (m *model) openFilter(int) { m.filter = new(newInput(m.table.filter)) }

func (m *model) editFilter(k tea.KeyPressMsg) {
	switch k.String() {
	case "esc":
		m.filter = nil
		m.setFilter("")
	case "enter", "up", "down":
		m.filter = nil
	default:
		m.edit(k)
	}
}

// edit gives a key or a paste to the text being typed.
func (m *model) edit(msg tea.Msg) {
	if m.filter != nil {
		*m.filter, _ = m.filter.Update(msg)
		m.setFilter(m.filter.Value())
	} else if m.form.open {
		m.form.edit(msg)
	}
}

func (m *model) setFilter(filter string) {
	m.table.filter = filter
	m.table.fill(m.shown.Servers)
}
