package view

import (
	"slices"
	"strings"

	"charm.land/lipgloss/v2"
	"charm.land/lipgloss/v2/table"

	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
)

// grid is a table that changes seldom, and so is left to lipgloss.
type grid struct {
	titles []string
	// figures are the columns that are aligned right.
	figures []string
	rows    [][]draw.Span
	// selected counts from 1. At 0 no row is.
	selected int
}

// shown leaves out the columns in which nothing is known, and those that do not fit.
func (g *grid) shown(width int) (columns []int) {
	for i, title := range g.titles {
		widest, known := draw.Width(title), false
		for _, row := range g.rows {
			widest = max(widest, draw.Width(row[i].Text))
			known = known || (row[i].Text != format.Unknown && row[i].Text != "")
		}
		if known && widest <= width {
			columns = append(columns, i)
			width -= widest + draw.ColumnGap
		}
	}
	return columns
}

// render gives the titles, and then a line for each row.
func (g *grid) render(theme *draw.Theme, width int) []string {
	columns := g.shown(width)
	if len(columns) == 0 {
		return nil
	}
	t := table.New().Wrap(false).BorderTop(false).BorderBottom(false).BorderLeft(false).BorderRight(false).
		BorderHeader(false).BorderColumn(false)
	var titles []string
	for _, column := range columns {
		titles = append(titles, g.titles[column])
	}
	t.Headers(titles...)
	for _, row := range g.rows {
		var cells []string
		for _, column := range columns {
			cells = append(cells, draw.Printable(row[column].Text))
		}
		t.Row(cells...)
	}
	t.StyleFunc(func(row, i int) lipgloss.Style {
		var style lipgloss.Style
		switch {
		case row == table.HeaderRow:
			style = theme.Style(draw.Faint)
		case row+1 == g.selected:
			style = theme.SelectedStyle(g.rows[row][columns[i]].Ink)
		default:
			style = theme.Style(g.rows[row][columns[i]].Ink)
		}
		if slices.Contains(g.figures, titles[i]) {
			style = style.Align(lipgloss.Right)
		}
		if i < len(columns)-1 {
			style = style.PaddingRight(draw.ColumnGap)
		}
		return style
	})
	return rowsOf(t.Render())
}

func cell(ink draw.Ink, text string) draw.Span { return draw.Span{Ink: ink, Text: text} }

// exactly cuts rows to a width, and cuts or fills them to a number.
func exactly(rows []string, width, height int) string {
	text := strings.Join(rows[:min(len(rows), max(height, 0))], "\n")
	return lipgloss.NewStyle().MaxWidth(width).Height(height).Render(text)
}
