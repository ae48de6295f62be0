package ui

import (
	"slices"
	"time"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"
)

// command is one entry of the key map. The footer and the help are made from it.
type command struct {
	key.Binding
	// short is its word in the footer; without one it is only in the help.
	short string
	views view
	// offered is nil for a command that always applies.
	offered func(*model) bool
	// do gets the number of the key among the command's.
	do func(m *model, key int) tea.Cmd
}

const anyView = mainView | eventsView | pageView | runsView

func bind(shown, help string, keys ...string) key.Binding {
	return key.NewBinding(key.WithKeys(keys...), key.WithHelp(shown, help))
}

// just is a command that starts nothing.
func just(do func(m *model, key int)) func(*model, int) tea.Cmd {
	return func(m *model, key int) tea.Cmd { do(m, key); return nil }
}

func alarmed(m *model) bool  { return len(m.alarms) > 0 }
func live(m *model) bool     { return m.options.Player == nil }
func recorded(m *model) bool { return m.options.Player != nil }
func watching(m *model) bool { return m.selectedServer() != nil }
func several(m *model) bool  { return len(m.shown.Servers) > 1 }

// commands are in the footer's order. Of two with the same key, the first that is offered takes it.
func commands() []command {
	moves := []string{"up", "down", "k", "j", "pgup", "pgdown", "home", "end"}
	sideways := []string{"left", "right", "h", "l", "shift+left", "shift+right", "H", "L"}
	return []command{
		{bind("enter", "open the banner's post-mortem", "enter"), "post-mortem", mainView, alarmed, just((*model).openAlarm)},
		{bind("x", "dismiss the banner", "x"), "dismiss", anyView &^ pageView, alarmed, just(func(m *model, _ int) { m.alarms = nil })},
		{bind("esc", "", "esc"), "cancel the sweep", mainView, sweeping, just((*model).cancelSweep)},
		{bind("esc", "", "esc"), "", mainView, measuring, just(func(m *model, _ int) { m.measurement.cancel() })},
		{bind("enter", "", "enter"), "report", mainView, hasResults, (*model).openSweptRun},
		{bind("esc", "", "esc"), "close", mainView, hasResults, just(func(m *model, _ int) { m.sweep = nil })},
		{bind("esc", "", "esc"), "back to now", mainView, func(m *model) bool { return m.window.scrolled() }, just(func(m *model, _ int) { m.window.follow() })},
		{bind("esc", "go back, cancel or clear", "esc"), "", mainView, nil, just((*model).clear)},
		{bind("esc", "", "esc", "backspace", "q"), "back", anyView &^ mainView, nil, just((*model).back)},
		{bind("↑↓", "", moves...), "select", eventsView | runsView, nil, just(func(m *model, key int) { m.list.at = max(0, m.list.at+m.stride(key)) })},
		{bind("↑↓", "", moves...), "scroll", pageView, scrolls, just(func(m *model, key int) { m.page.top += m.stride(key) })},
		{bind("enter", "", "enter"), "details", eventsView, hasEvent, just(func(m *model, _ int) { m.openEvent(*m.eventInView()) })},
		{bind("g", "go to an event's moment", "g"), "go to its moment", eventsView | pageView, hasEvent, just((*model).goToEvent)},
		{bind("enter", "", "enter"), "report", runsView, hasRuns, (*model).openListedRun},
		{bind("b", "sweep: one user, then many", "b"), "sweep", mainView, canSweep, (*model).quickSweep},
		{bind("B", "custom sweep or load test", "B"), "custom", mainView, canSweep, just((*model).openForm)},
		{bind("m", "bandwidth, for the ceiling", "m"), "measure", mainView, canMeasure, (*model).measure},
		{bind("space", "pause", "space", "p"), "pause", mainView, recorded, just((*model).pause)},
		{bind("←→", "seek 10 s; with shift, more", sideways...), "seek", mainView, recorded, just((*model).seek)},
		{bind("[ ]", "play slower or faster", "[", "]"), "speed", mainView, recorded, just((*model).changeSpeed)},
		{bind("↑↓", "select a server", moves...), "server", mainView, several, just((*model).selectRow)},
		{bind("+/-", "zoom the charts, up to a day", "+", "-", "=", "_"), "zoom", mainView, watching, just((*model).zoom)},
		{bind("e", "list the events", "e"), "events", mainView, nil, just(func(m *model, _ int) { m.view, m.list = eventsView, list{} })},
		{bind("r", "list the saved runs", "r"), "runs", mainView, canList, (*model).listRuns},
		{bind("←→", "scroll back; shift is faster", sideways...), "past", mainView, func(m *model) bool { return live(m) && watching(m) }, just((*model).scroll)},
		{bind("i", "a server's notes and details", "i", "enter"), "info", mainView, watching, just(func(m *model, _ int) { m.open(page{title: "server", lines: m.serverPage}) })},
		{bind("space", "pause; watching goes on", "space", "p"), "pause", mainView, live, just((*model).pause)},
		{bind("s", "sort by the next column", "s"), "sort", mainView, several, just((*model).sort)},
		{bind("/", "filter the table", "/"), "filter", mainView, several, just((*model).openFilter)},
		{bind("e", "", "e"), "", eventsView, nil, just((*model).back)},
		{bind("r", "", "r"), "", runsView, nil, just((*model).back)},
		{bind("?", "", "?", "f1"), "", anyView, nil, just((*model).toggleHelp)},
		{bind("q", "quit", "q"), "", mainView, nil, func(*model, int) tea.Cmd { return tea.Quit }},
	}
}

func (c *command) applies(m *model) bool { return c.offered == nil || c.offered(m) }

func (m *model) press(k tea.KeyPressMsg) tea.Cmd {
	m.notice = notice{}
	switch name := k.String(); {
	case name == "ctrl+c":
		return tea.Interrupt
	case name == "ctrl+z":
		return ask(suspend{})
	case name == "ctrl+l":
		return ask(repaint{})
	case m.dialog != nil:
		return m.answer(name)
	case m.form.open:
		return m.pressInForm(k)
	case m.filter != nil:
		m.editFilter(k)
		return nil
	}
	for _, c := range m.commands {
		if c.views&m.view != 0 && key.Matches(k, c.Binding) && c.applies(m) {
			return c.do(m, slices.Index(c.Keys(), k.String()))
		}
	}
	return nil
}

// stride is how many rows one of the moving keys goes.
func (m *model) stride(key int) int {
	rows := [...]int{1, 1, max(1, m.height-5), 1 << 20}[key/2]
	return rows * direction(key)
}

// direction is of keys that are listed in pairs, the backward one first.
func direction(key int) int { return key%2*2 - 1 }

func (m *model) selectRow(key int) {
	m.table.pick(m.table.at + m.stride(key))
	m.table.chosen, m.adviceRows = true, 0
}

func (m *model) sort(int) {
	m.table.order = (m.table.order + 1) % len(orders)
	m.table.fill(m.shown.Servers)
	if by := orders[m.table.order].column; by != "" {
		m.tell(dim, "Sorted by "+by+".")
	} else {
		m.tell(dim, "Not sorted.")
	}
}

func (m *model) zoom(key int) { m.window.zoomBy(direction(key), m.shown.Time) }

func (m *model) scroll(key int) {
	columns := 1
	if key >= 4 {
		columns = max(1, m.window.columns/4)
	}
	oldest := m.past.Start()
	if oldest.IsZero() {
		return
	}
	m.window.move(columns*direction(key), oldest, m.shown.Time)
}

func (m *model) pause(int) {
	m.paused = !m.paused
	if m.options.Player != nil {
		m.options.Player.SetPaused(m.paused)
	}
	m.show()
}

func (m *model) seek(key int) {
	first, last := m.options.Player.Span()
	by := 10 * time.Second
	if key >= 4 {
		by = max(by, last.Sub(first)/10)
	}
	if m.sought.IsZero() {
		m.sought = m.shown.Time
	}
	m.sought = m.sought.Add(by * time.Duration(direction(key)))
	m.options.Player.Seek(m.sought)
}

func (m *model) changeSpeed(key int) {
	speeds := []float64{0.25, 0.5, 1, 2, 4, 8, 16, 60, 240}
	at, listed := slices.BinarySearch(speeds, m.speed)
	if listed || direction(key) < 0 {
		at += direction(key)
	}
	if at >= 0 && at < len(speeds) {
		m.speed = speeds[at]
	}
	m.options.Player.SetSpeed(m.speed)
}

func (m *model) back(int) {
	if m.view == pageView {
		m.view, m.page = m.page.from, page{} // a report holds its whole run
	} else {
		m.view = mainView
	}
}

func (m *model) clear(int) {
	if m.table.filter != "" {
		m.setFilter("")
	} else {
		m.alarms = nil
	}
}
