package draw

import "slices"

// ColumnGap is the least room between a table's columns.
const ColumnGap = 2

// Column is one of a table's.
type Column struct {
	Title string
	// Width is the least that it takes. With room, it grows to Wanted.
	Width, Wanted int
	// Left aligns it as text. Figures are aligned right.
	Left bool
	// Spare orders the columns that a narrow table does without, the highest first. At 0 it always stays.
	Spare int
	// Hidden columns take no room. They keep their place in the list, so that rows need not know of them.
	Hidden bool
	// Sorted marks the column that the rows are sorted by.
	Sorted bool
	// X is where it begins, once the table is fitted.
	X int
}

// Table is the columns of a list.
type Table []Column

// FitTo hides the columns that there is no room for, and shares out what room is left.
func (t Table) FitTo(width int) {
	room, shown := width+ColumnGap, 0
	for _, column := range t {
		if !column.Hidden {
			room -= column.Width + ColumnGap
			shown++
		}
	}
	for room < 0 {
		last := t.mostSpare()
		if last == nil {
			break
		}
		last.Hidden = true
		room += last.Width + ColumnGap
		shown--
	}
	room = t.grow(room)
	// Columns further apart than this are hard to read across: the rest stays empty at the right.
	const mostAir = 4
	air := min(max(room, 0)/max(shown-1, 1), mostAir)
	x := 0
	for i := range t {
		if !t[i].Hidden {
			t[i].X = x
			x += t[i].Width + ColumnGap + air
		}
	}
}

func (t Table) mostSpare() *Column {
	var last *Column
	for i := range t {
		column := &t[i]
		if column.Hidden || column.Spare == 0 {
			continue
		}
		if last == nil || column.Spare > last.Spare {
			last = column
		}
	}
	return last
}

// grow widens the columns that want it, a cell at a time, and returns the room that is left.
func (t Table) grow(room int) int {
	wants := func(c Column) bool { return !c.Hidden && c.Width < c.Wanted }
	for room > 0 && slices.ContainsFunc(t, wants) {
		for i := range t {
			if room > 0 && wants(t[i]) {
				t[i].Width++
				room--
			}
		}
	}
	return room
}

// Cell is where a column lies in a row.
func (t Table) Cell(row Rect, column int) Rect {
	if t[column].Hidden {
		return Rect{}
	}
	row = row.From(t[column].X)
	return row.CutLeft(t[column].Width)
}

// Titles draws a table's heading.
func (c *Canvas) Titles(row Rect, t Table) {
	titles := make([]Line, len(t))
	for i, column := range t {
		titles[i] = Say(Faint, column.Title)
		if column.Sorted {
			titles[i][0].Ink = Accent
		}
	}
	c.Cells(row, t, titles...)
}

// Cells draws a row of a table, with a line for each column.
func (c *Canvas) Cells(row Rect, t Table, cells ...Line) {
	for i, cell := range cells {
		if t[i].Left {
			c.Write(t.Cell(row, i), cell)
		} else {
			c.WriteRight(t.Cell(row, i), cell)
		}
	}
}

// Select marks a row as the selected one, with an arrow before it.
func (c *Canvas) Select(row Rect) {
	row.X -= 2
	row.W += 3
	c.Put(row, 0, 0, '▸', Accent)
	c.Tint(row, Selected)
}
