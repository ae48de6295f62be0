package draw

// Rect is a place on the screen.
type Rect struct{ X, Y, W, H int }

// Has says whether a cell is inside.
func (r Rect) Has(x, y int) bool { return x >= r.X && x < r.X+r.W && y >= r.Y && y < r.Y+r.H }

// CutTop takes rows from the top, as far as there are any.
func (r *Rect) CutTop(rows int) Rect {
	rows = max(0, min(rows, r.H))
	cut := Rect{r.X, r.Y, r.W, rows}
	r.Y += rows
	r.H -= rows
	return cut
}

// CutBottom takes rows from the bottom.
func (r *Rect) CutBottom(rows int) Rect {
	rows = max(0, min(rows, r.H))
	r.H -= rows
	return Rect{r.X, r.Y + r.H, r.W, rows}
}

// CutLeft takes columns from the left.
func (r *Rect) CutLeft(columns int) Rect {
	columns = max(0, min(columns, r.W))
	cut := Rect{r.X, r.Y, columns, r.H}
	r.X += columns
	r.W -= columns
	return cut
}

// CutRight takes columns from the right.
func (r *Rect) CutRight(columns int) Rect {
	columns = max(0, min(columns, r.W))
	r.W -= columns
	return Rect{r.X + r.W, r.Y, columns, r.H}
}

// Columns splits evenly, side by side.
func (r Rect) Columns(n int) []Rect {
	parts := make([]Rect, n)
	for i := range parts {
		parts[i] = r.CutLeft(r.W / (n - i))
	}
	return parts
}

// Rows splits evenly, one under another.
func (r Rect) Rows(n int) []Rect {
	parts := make([]Rect, n)
	for i := range parts {
		parts[i] = r.CutTop(r.H / (n - i))
	}
	return parts
}

// Inset leaves out some columns at each side, and some rows at the top and the bottom.
func (r Rect) Inset(columns, rows int) Rect {
	return Rect{r.X + columns, r.Y + rows, max(0, r.W-2*columns), max(0, r.H-2*rows)}
}

// Inside is the room within a panel's border and padding.
func (r Rect) Inside() Rect { return r.Inset(2, 1) }

// Row is one of its rows, or nothing if it has no such row.
func (r Rect) Row(y int) Rect {
	if y < 0 || y >= r.H {
		return Rect{}
	}
	return Rect{r.X, r.Y + y, r.W, 1}
}

// From leaves out the columns before x.
func (r Rect) From(x int) Rect {
	r.CutLeft(x)
	return r
}

// Column is one of its columns, or nothing if it has no such column.
func (r Rect) Column(x int) Rect {
	if x < 0 || x >= r.W {
		return Rect{}
	}
	return Rect{r.X + x, r.Y, 1, r.H}
}
