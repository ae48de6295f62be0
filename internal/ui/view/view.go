// Package view has a model for each of the screen's views, and for the pages, forms and
// dialogs that open over them. None does I/O: what takes time is a job for the Shell.
package view

import (
	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"llmtop/internal/monitor"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/scene"
)

// View fills the screen between the header and the keys.
type View interface {
	// Arrange fits it to the scene and to a size. It is called after every change, before View.
	Arrange(width, height int)
	// View draws it, and changes no state.
	View() string
	// Actions are the keys that do something now. Of two with the same key, the first takes it.
	Actions() []Action
	// Point takes the mouse.
	Point(Pointer) tea.Cmd
}

// Pointer is a click, a drag or a turn of the wheel, at a cell of a view.
type Pointer struct {
	X, Y int
	// Wheel is -1 for up, 1 for down, and 0 for a click or a drag.
	Wheel int
	Drag  bool
}

// Click is false for the wheel and for a drag.
func (p Pointer) Click() bool { return p.Wheel == 0 && !p.Drag }

// Action is what a key does.
type Action struct {
	Key key.Binding
	// Word names it in the footer. Without one, it is only in the help.
	Word string
	Do   func(tea.KeyPressMsg) tea.Cmd
}

// On is an action that starts nothing.
func On(k key.Binding, word string, do func()) Action {
	return Start(k, word, func() tea.Cmd {
		do()
		return nil
	})
}

// Start is an action that may start a job.
func Start(k key.Binding, word string, do func() tea.Cmd) Action {
	return Action{k, word, func(tea.KeyPressMsg) tea.Cmd { return do() }}
}

// Result is what a job leaves to be done on the screen's own goroutine.
type Result func() tea.Cmd

// Shell is the root model, as views see it.
type Shell interface {
	// Open shows a page over the view.
	Open(*Page)
	// ShowServer opens the first view.
	ShowServer()
	// GoTo shows the charts at an event's moment.
	GoTo(monitor.Event) tea.Cmd
	// Tell puts a word in the footer.
	Tell(ink draw.Ink, text string)
	// Ask opens a dialog.
	Ask(*Dialog)
	// Job runs work off the screen's goroutine.
	Job(work func() Result) tea.Cmd
}

// Env is what all views share.
type Env struct {
	*scene.Scene
	Shell
	Theme *draw.Theme
	// Canvas is scratch space for whatever is being drawn.
	Canvas *draw.Canvas
	// CanMeasure is set while the key for measuring bandwidth would work.
	CanMeasure bool
	// Hidden are the notes that the user has dismissed.
	Hidden map[NoteKey]bool
}

// Fail tells of an action that did not work.
func (e *Env) Fail(title string, err error) {
	e.Ask(&Dialog{Hue: draw.Bad, Title: title, Paragraphs: []string{err.Error()}})
}
