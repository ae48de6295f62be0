package view

import (
	"fmt"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/ui/draw"
)

// wheelRows is how far one notch of the wheel scrolls.
const wheelRows = 3

// list is a selection in rows that scroll. Only the rows in view are ever formatted,
// which bubbles' table cannot do: it takes all of them as text.
type list struct {
	// at is the selected row, and top the first in view.
	at, top, length int
	// rows is where those in view are drawn.
	rows draw.Rect
}

// arrange keeps the selection in the list and in view.
func (l *list) arrange(rows draw.Rect, length int) {
	l.rows, l.length = rows, length
	l.at = max(0, min(l.at, length-1))
	l.top = max(0, min(max(l.top, l.at-rows.H+1), l.at, length-rows.H))
}

func (l *list) move(rows int) { l.at = max(0, min(l.at+rows, l.length-1)) }

// moving is the action that moves the selection, and then calls moved.
func (l *list) moving(moved func()) Action {
	return Action{KeyMove, "select", func(k tea.KeyPressMsg) tea.Cmd {
		l.move(stride(k, l.rows.H))
		moved()
		return nil
	}}
}

// point selects by the mouse. A click on what is selected already asks to open it.
func (l *list) point(p Pointer) (moved, open bool) {
	row := l.top + p.Y - l.rows.Y
	switch {
	case !l.rows.Has(p.X, p.Y) || l.length == 0:
		return false, false
	case p.Wheel != 0:
		l.move(p.Wheel)
	case row >= l.length:
		return false, false
	case row == l.at:
		return false, p.Click()
	default:
		l.at = row
	}
	return true, false
}

// each calls f for the rows in view.
func (l *list) each(f func(i int, row draw.Rect)) {
	for y := range min(l.rows.H, l.length-l.top) {
		f(l.top+y, l.rows.Row(y))
	}
}

func (l *list) highlight(c *draw.Canvas) {
	if l.length > 0 && l.rows.H > 0 {
		c.Select(l.rows.Row(l.at - l.top))
	}
}

// place says where the selection is, if not all rows are in view.
func (l *list) place() draw.Line {
	if l.length <= l.rows.H {
		return nil
	}
	return draw.Say(draw.Faint, fmt.Sprintf("%d of %d", l.at+1, l.length))
}

// listRows splits a panel's inside into a heading and rows, after a column for the selection's arrow.
func listRows(panel draw.Rect) (heading, rows draw.Rect) {
	rows = panel.Inside().From(1)
	heading = rows.CutTop(1)
	return heading, rows
}
