package text

import (
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const columnGap = "  "

// Table is plain text in columns. Its first row has the titles.
type Table struct {
	Rows [][]string
	// FiguresFrom is the first of the columns that line up on the right; zero for none.
	FiguresFrom int
	// Widths, if set, is kept from part to part of a table that is printed as it grows. Its columns only widen.
	Widths map[int]int
}

// Drop takes out the column with this title, if there is one.
func (t Table) Drop(title string) {
	column := slices.Index(t.Rows[0], title)
	if column < 0 {
		return
	}
	for i, row := range t.Rows {
		if column < len(row) {
			t.Rows[i] = slices.Delete(row, column, column+1)
		}
	}
}

// DropIfAll takes out each of the titled columns that holds nothing but cell.
func (t Table) DropIfAll(cell string, titles ...string) {
	for _, title := range titles {
		column := slices.Index(t.Rows[0], title)
		differs := func(row []string) bool { return column < len(row) && row[column] != cell }
		if column >= 0 && !slices.ContainsFunc(t.Rows[1:], differs) {
			t.Drop(title)
		}
	}
}

// String ends each row with a line break.
func (t Table) String() string { return strings.Join(t.Lines(), "\n") + "\n" }

// Fit is String within a width. It does without the spare columns, in their order, and then cuts each row's end.
func (t Table) Fit(width int, spare ...string) string {
	for _, title := range spare {
		// The titles end where the last column begins, so a long last cell alone costs no column.
		if ansi.StringWidth(t.Lines()[0]) > width {
			t.Drop(title)
		}
	}
	lines := t.Lines()
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, width, "…")
	}
	return strings.Join(lines, "\n") + "\n"
}

// Lines has one for each row.
func (t Table) Lines() []string {
	widths := t.Widths
	if widths == nil {
		widths = map[int]int{}
	}
	for _, row := range t.Rows {
		for i, cell := range row {
			widths[i] = max(widths[i], ansi.StringWidth(cell))
		}
	}
	lines := make([]string, len(t.Rows))
	for n, row := range t.Rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			pad := strings.Repeat(" ", widths[i]-ansi.StringWidth(cell))
			switch {
			case t.FiguresFrom > 0 && i >= t.FiguresFrom:
				cells[i] = pad + cell
			case i == len(row)-1:
				cells[i] = cell
			default:
				cells[i] = cell + pad
			}
		}
		lines[n] = strings.Join(cells, columnGap)
	}
	return lines
}
