package ui

import (
	"slices"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"llmtop/internal/monitor"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/scene"
	"llmtop/internal/ui/view"
)

// These two stand at the right of the footer.
const helpWord, quitWord = "help", "quit"

func (m *model) press(k tea.KeyPressMsg) tea.Cmd {
	m.footer.notice = draw.Span{}
	switch k.String() {
	case "ctrl+c":
		return tea.Interrupt
	case "ctrl+l":
		return tea.ClearScreen
	case "ctrl+z":
		if m.canSuspend {
			return tea.Suspend
		}
		return nil
	}
	cmd, taken := m.typeIn(k)
	if taken {
		return cmd
	}
	for _, action := range m.actions() {
		if key.Matches(k, action.Key) {
			return action.Do(k)
		}
	}
	return nil
}

// typeIn gives a key or a paste to the popup or the filter, if one is open.
func (m *model) typeIn(msg tea.Msg) (cmd tea.Cmd, taken bool) {
	switch {
	case m.popup != nil:
		popup := m.popup
		cmd, closed := popup.Type(msg)
		if closed && m.popup == popup {
			m.popup = nil
		}
		return cmd, true
	case m.footer.filter != nil:
		m.editFilter(msg)
		return nil, true
	}
	return nil, false
}

// actions are in the footer's order. Of two with the same key, the first takes it.
func (m *model) actions() []view.Action {
	everywhere := []view.Action{
		{Key: view.KeyView, Do: func(k tea.KeyPressMsg) tea.Cmd { return m.show(tabOf(k)) }},
		view.Start(view.KeyNextView, "", func() tea.Cmd { return m.show((m.tab + 1) % tabs) }),
		view.Start(view.KeyLastView, "", func() tea.Cmd { return m.show((m.tab + tabs - 1) % tabs) }),
		view.On(view.KeyMouse, "", m.toggleMouse),
		view.On(view.KeyHelp, helpWord, m.toggleHelp),
	}
	if m.page != nil {
		back := view.On(view.KeyBack, "back", func() { m.page = nil })
		pause := view.On(view.KeyPause, "", m.pause)
		return slices.Concat([]view.Action{back, pause}, m.page.Actions(), everywhere)
	}
	return slices.Concat(m.urgentActions(), m.body().Actions(), m.serverActions(), m.timeActions(), m.viewActions(), everywhere)
}

// tabOf goes by the digit that was typed. The key's code is another on a keypad, or where digits take Shift.
func tabOf(k tea.KeyPressMsg) tab { return tab(slices.Index(view.KeyView.Keys(), k.String())) }

// urgentActions are about what has come up: a banner, a sweep, or a look into the past.
func (m *model) urgentActions() []view.Action {
	var actions []view.Action
	if m.alarmed() && m.tab == serverTab {
		actions = append(actions, view.Start(view.KeyOpen, "post-mortem", m.openAlarm))
	}
	if m.alarmed() {
		actions = append(actions, view.Start(view.KeyDismiss, "dismiss", m.dismissAll))
	}
	if m.measure != nil {
		actions = append(actions, view.On(view.KeyEscape, "", m.measure.cancel))
	}
	if m.scene.Window.Scrolled() && m.tab <= gpusTab {
		actions = append(actions, view.On(view.KeyEscape, "back to now", m.scene.Follow))
	}
	if m.showsSweep() {
		actions = append(actions, m.sweepActions()...)
	}
	return actions
}

// serverActions are about the selected server.
func (m *model) serverActions() []view.Action {
	var actions []view.Action
	s := m.scene.Servers.Selected()
	// They work in every view, but are offered where the server is in sight.
	word := func(text string) string {
		if m.tab <= allTab {
			return text
		}
		return ""
	}
	if m.canSweep() {
		actions = append(actions, view.Start(view.KeySweep, word("sweep"), m.quickSweep), view.On(view.KeyCustom, "", m.openForm))
	}
	if m.canMeasure() {
		actions = append(actions, view.Start(view.KeyMeasure, word("measure"), m.askToMeasure))
	}
	if s == nil || m.scene.Servers.IsGone(s) {
		return actions
	}
	actions = append(actions, view.On(view.KeyWhy, word("why"), m.env.OpenWhy), view.On(view.KeyFit, word("fit"), func() { m.env.OpenFit(s) }))
	if m.options.Log != nil {
		actions = append(actions, view.Start(view.KeyLog, word("log"), func() tea.Cmd { return m.openLog(s) }))
	}
	if m.options.AskNow != nil {
		actions = append(actions, view.On(view.KeyAskNow, "", func() {
			m.options.AskNow(s.ID)
			m.Tell(draw.Dim, "Asking "+s.Name+" now.")
		}))
	}
	return actions
}

func (m *model) openLog(s *monitor.Server) tea.Cmd {
	return m.env.OpenLog(s, func() ([]string, error) { return m.options.Log(m.ctx, s.ID) })
}

// viewActions narrow a view, and lead out of it.
func (m *model) viewActions() []view.Action {
	toggle := func(t tab) func() tea.Cmd {
		return func() tea.Cmd {
			if m.tab == t {
				return m.show(serverTab)
			}
			return m.show(t)
		}
	}
	actions := []view.Action{view.Start(view.KeyEvents, "", toggle(eventsTab)), view.Start(view.KeyRuns, "", toggle(runsTab))}
	if list := m.filtered(); list != nil {
		word := "filter"
		if m.tab == serverTab {
			word = ""
		}
		actions = append(actions, view.On(view.KeyFilter, word, func() { m.footer.filter = new(view.NewInput(list.Filter())) }))
		if list.Filter() != "" {
			actions = append(actions, view.On(view.KeyEscape, "clear the filter", func() { list.SetFilter("") }))
		}
	}
	if m.tab != serverTab {
		return append(actions, view.On(view.KeyBack, "back", m.ShowServer))
	}
	if m.alarmed() {
		actions = append(actions, view.Start(view.KeyEscape, "", m.dismissAll))
	}
	return append(actions, view.Start(view.KeyQuit, quitWord, func() tea.Cmd { return tea.Quit }))
}

// filterable is a list that can be narrowed by words.
type filterable interface {
	Filter() string
	SetFilter(string)
}

type serverFilter struct{ servers *scene.Servers }

func (f serverFilter) Filter() string          { return f.servers.Filter }
func (f serverFilter) SetFilter(filter string) { f.servers.SetFilter(filter) }

// filtered is the open view's list, or nil if it has none to filter.
func (m *model) filtered() filterable {
	if m.tab <= allTab {
		return serverFilter{&m.scene.Servers}
	}
	list, _ := m.views[m.tab].(filterable)
	return list
}

func (m *model) editFilter(msg tea.Msg) {
	name, list := "", m.filtered()
	if k, isKey := msg.(tea.KeyPressMsg); isKey {
		name = k.String()
	}
	switch {
	case list == nil, name == "enter", name == "up", name == "down":
		m.footer.filter = nil
	case name == "esc":
		m.footer.filter = nil
		list.SetFilter("")
	default:
		*m.footer.filter, _ = m.footer.filter.Update(msg)
		list.SetFilter(m.footer.filter.Value())
	}
}

func (m *model) toggleMouse() {
	m.mouse = !m.mouse
	if m.mouse {
		m.Tell(draw.Dim, "The mouse selects, scrolls and reads the charts.")
	} else {
		m.Tell(draw.Dim, "The mouse is the terminal's, to select text. M takes it back.")
	}
}

func (m *model) toggleHelp() {
	if m.page != nil && m.page.Title == view.HelpTitle {
		m.page = nil
		return
	}
	var without []key.Binding
	lacking := func(absent bool, keys ...key.Binding) {
		if absent {
			without = append(without, keys...)
		}
	}
	lacking(m.options.Player == nil, view.KeySlower)
	lacking(m.options.Sweeper == nil, view.KeySweep, view.KeyCustom)
	lacking(m.options.Measure == nil, view.KeyMeasure)
	lacking(m.options.Runs == nil, view.KeyCompare, view.KeySave)
	lacking(m.options.Log == nil, view.KeyLog)
	lacking(m.options.AskNow == nil, view.KeyAskNow)
	m.Open(m.env.HelpPage(without))
}
