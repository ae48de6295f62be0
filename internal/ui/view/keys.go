package view

import (
	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"
)

func bind(shown, help string, keys ...string) key.Binding {
	return key.NewBinding(key.WithKeys(keys...), key.WithHelp(shown, help))
}

// The key map. The footer and the help are made from it.
var (
	KeyView     = bind("1-6", "open a view; so does tab", "1", "2", "3", "4", "5", "6")
	KeyNextView = bind("tab", "", "tab")
	KeyLastView = bind("shift+tab", "", "shift+tab")
	KeyEvents   = bind("e", "", "e")
	KeyRuns     = bind("r", "", "r")

	KeyMove    = bind("↑↓", "select, or scroll", "up", "down", "k", "j", "pgup", "pgdown", "home", "end")
	KeyPick    = bind("↑↓", "", "up", "down", "k", "j")
	KeyTime    = bind("←→", "move in time; shift: faster", "left", "right", "h", "l", "shift+left", "shift+right", "H", "L")
	KeyZoomIn  = bind("+/-", "zoom the charts, up to a day", "+", "=")
	KeyZoomOut = bind("-", "", "-", "_")
	KeyPause   = bind("space", "pause; watching goes on", "space", "p")
	KeySlower  = bind("[ ]", "play slower or faster", "[")
	KeyFaster  = bind("]", "", "]")
	KeySort    = bind("s", "sort the servers", "s")
	KeyFilter  = bind("/", "filter the list", "/")
	KeyMouse   = bind("M", "mouse off, to select text", "M")

	KeyOpen    = bind("enter", "open what is selected", "enter")
	KeyInfo    = bind("i", "a server's notes and details", "i", "enter")
	KeyLog     = bind("o", "follow the server's log", "o")
	KeyWhy     = bind("w", "why it is not faster", "w")
	KeyFit     = bind("f", "what would fit in memory", "f")
	KeyAskNow  = bind("u", "ask a resting server now", "u")
	KeyDismiss = bind("x", "dismiss the banner or note", "x")
	KeyGoTo    = bind("g", "go to an event's moment", "g")
	KeyRoutine = bind("a", "events: hide starts and stops", "a")

	KeySweep   = bind("b", "sweep: one user, then many", "b")
	KeyCustom  = bind("B", "custom sweep or load test", "B")
	KeyMeasure = bind("m", "bandwidth, for the ceiling", "m")
	KeyCompare = bind("c", "runs: compare two", "c")
	KeySave    = bind("S", "runs: save a report", "S")

	KeyEscape = bind("esc", "go back, cancel or clear", "esc")
	KeyBack   = bind("esc", "", "esc", "backspace", "q")
	KeyHelp   = bind("?", "", "?", "f1")
	KeyQuit   = bind("q", "quit, from the first view", "q")
)

// stride is how many rows one of KeyMove's keys goes, in a list with some rows in view.
func stride(k tea.KeyPressMsg, inView int) int {
	const allTheWay = 1 << 30
	switch k.String() {
	case "up", "k":
		return -1
	case "pgup":
		return -max(1, inView-1)
	case "pgdown":
		return max(1, inView-1)
	case "home":
		return -allTheWay
	case "end":
		return allTheWay
	}
	return 1
}

// Sideways reads one of KeyTime's keys: -1 for back and 1 for on, and whether with Shift.
func Sideways(k tea.KeyPressMsg) (direction int, far bool) {
	switch k.String() {
	case "left", "h":
		return -1, false
	case "shift+left", "H":
		return -1, true
	case "shift+right", "L":
		return 1, true
	}
	return 1, false
}
