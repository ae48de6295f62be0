package ui

import (
	"slices"
	"strings"
	"time"

	"charm.land/bubbles/v2/key"
	"charm.land/bubbles/v2/textinput"
	"charm.land/lipgloss/v2"

	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/view"
)

// footer is the last row: the keys, or for a while a notice, or the filter being typed.
type footer struct {
	// notice stands until the next key, or for noticeTime after since.
	notice draw.Span
	since  time.Time
	filter *textinput.Model

	// keys is the row of keys as it was drawn for keysFor.
	keys    string
	keysFor keysState
}

type keysState struct {
	words string
	width int
	theme *draw.Theme
}

const noticeTime = 20 * time.Second

func (f *footer) age(now time.Time) {
	if f.since.IsZero() {
		f.since = now
	}
	if now.Sub(f.since).Abs() > noticeTime {
		f.notice = draw.Span{}
	}
}

// noticeRows keep the end of a long notice, as that tells the way out of a trouble.
func (m *model) noticeRows(width int) []draw.Line {
	const most = 3
	notice := m.footer.notice
	switch {
	case m.footer.filter != nil:
		return nil
	case m.measure != nil && m.page == nil:
		return []draw.Line{m.measuringLine(width)}
	case notice.Text == "":
		return nil
	}
	lines := draw.Wrap(width, nil, notice.Ink, notice.Text)
	if len(lines) > most {
		lines = append([]draw.Line{lines[0].Add(notice.Ink, "…")}, lines[len(lines)-most+1:]...)
	}
	return lines
}

func (m *model) footerView(notice []draw.Line) string {
	theme, width := m.env.Theme, m.screen.size.W
	switch {
	case m.footer.filter != nil:
		keys := draw.Fit(width, "  ", view.KeyHint("enter", "keep"), view.KeyHint("esc", "clear"))
		input := view.InputView(theme, *m.footer.filter, width-keys.Width()-4)
		return theme.Render(draw.Say(draw.Accent, " /")) + input + " " + theme.Render(keys)
	case len(notice) > 0:
		c := m.env.Canvas
		c.WriteLines(c.Reset(width, len(notice)).Inset(1, 0), notice)
		return c.Render(theme)
	}
	return m.keysRow()
}

// keysRow lists the keys that do something now, as many as fit. It is drawn again only when they change.
func (m *model) keysRow() string {
	var shown []view.Action
	var words strings.Builder
	for _, action := range m.actions() {
		taken := slices.ContainsFunc(shown, func(a view.Action) bool { return a.Key.Help().Key == action.Key.Help().Key })
		if action.Word != "" && !taken {
			shown = append(shown, action)
			words.WriteString(action.Word)
		}
	}
	state := keysState{words.String(), m.screen.size.W, m.env.Theme}
	if state == m.footer.keysFor {
		return m.footer.keys
	}
	var left, right []key.Binding
	for _, action := range shown {
		binding := action.Key
		binding.SetHelp(binding.Help().Key, action.Word)
		if action.Word == helpWord || action.Word == quitWord {
			right = slices.Insert(right, 0, binding)
		} else {
			left = append(left, binding)
		}
	}
	help := view.Help(state.theme)
	help.Ellipsis = ""
	end := help.ShortHelpView(right)
	room := state.width - lipgloss.Width(end) - 2
	help.SetWidth(room - 2)
	m.footer.keys = " " + lipgloss.PlaceHorizontal(room, lipgloss.Left, help.ShortHelpView(left)) + end
	m.footer.keysFor = state
	return m.footer.keys
}
