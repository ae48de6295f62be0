package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/guptarohit/asciigraph"

	"llmtop/internal/text/format"
)

const (
	indent = "  "
	gap    = "  "
)

// leadAndFacts has the facts as one more line.
func (d document) leadAndFacts() []string {
	var facts []string
	for _, fact := range d.facts {
		facts = append(facts, fact.Name+" "+fact.Value)
	}
	if len(facts) == 0 {
		return d.lead
	}
	return append(slices.Clip(d.lead), join(" · ", facts...))
}

func (d document) plain(out *strings.Builder, width int) {
	hang := func(first, text string) {
		for i, line := range strings.Split(wrap(text, width-len(first)), "\n") {
			if i > 0 {
				first = strings.Repeat(" ", len(first))
			}
			out.WriteString(first + line + "\n")
		}
	}
	lines := func(all []string) {
		for _, line := range all {
			out.WriteString(strings.TrimRight(indent+line, " ") + "\n")
		}
	}
	hang("", d.title)
	for _, line := range d.leadAndFacts() {
		hang("", line)
	}
	for _, s := range d.sections {
		hang("", "\n"+s.title)
		for _, line := range s.text {
			hang(indent, line)
		}
		lines(s.table.plain(width - len(indent)))
		for _, item := range s.list {
			hang(indent+"- ", item)
		}
		lines(s.code) // unbroken, so that it can be pasted
		for i, c := range s.charts {
			if i > 0 || len(s.table.rows)+len(s.list) > 0 {
				out.WriteString("\n")
			}
			hang(indent, c.title)
			lines(c.plain(width - len(indent)))
		}
	}
}

// wrap keeps a flag whole: ansi.Wrap breaks at every hyphen, so those are hidden as a character that clean text never has.
func wrap(text string, width int) string {
	const standIn = "\ue000"
	return strings.ReplaceAll(ansi.Wrap(strings.ReplaceAll(text, "-", standIn), width, ""), standIn, "-")
}

func pad(s string, width int, left bool) string {
	fill := strings.Repeat(" ", max(0, width-ansi.StringWidth(s)))
	if left {
		return s + fill
	}
	return fill + s
}

// plain goes on in a second table with the columns that do not fit in the first.
func (t table) plain(width int) (lines []string) {
	if len(t.rows) == 0 {
		return nil
	}
	widths := make([]int, len(t.heads))
	for _, row := range append([][]string{t.heads}, t.rows...) {
		for i, text := range row {
			widths[i] = max(widths[i], ansi.StringWidth(text))
		}
	}
	span := func(columns []int) (n int) {
		for _, w := range columns {
			n += w + len(gap)
		}
		return n - len(gap)
	}
	// Text wraps within its cell; figures never do.
	widestFigure := slices.Max(append([]int{12}, widths[t.keys:]...))
	text, room := widths[:t.keys], max(width/3, width-len(gap)-widestFigure)
	if t.prose {
		text, room = widths, width
	}
	for span(text) > room {
		text[slices.Index(text, slices.Max(text))]--
	}
	for next := t.keys; ; lines = append(lines, "") {
		var columns, sizes []int
		for i := range t.keys {
			columns, sizes = append(columns, i), append(sizes, widths[i])
		}
		for ; next < len(widths); next++ {
			tooWide := span(sizes)+len(gap)+widths[next] > width
			if tooWide && len(columns) != t.keys {
				break
			}
			columns, sizes = append(columns, next), append(sizes, widths[next])
		}
		part := t.only(columns)
		for _, row := range append([][]string{part.heads}, part.rows...) {
			lines = append(lines, part.plainRow(row, sizes)...)
		}
		if next == len(widths) {
			return lines
		}
	}
}

func (t table) plainRow(row []string, widths []int) (lines []string) {
	cells, height := make([][]string, len(row)), 0
	for i, text := range row {
		cells[i] = strings.Split(ansi.Wrap(text, widths[i], ""), "\n")
		height = max(height, len(cells[i]))
	}
	for y := range height {
		var line []string
		for i, cell := range cells {
			cell = append(cell, make([]string, height)...)
			line = append(line, pad(cell[y], widths[i], t.left(i)))
		}
		lines = append(lines, strings.Join(line, gap))
	}
	return lines
}

func (c chart) plain(width int) (lines []string) {
	if c.shape == trace {
		return c.plainTrace(width)
	}
	points, names, figures, most := c.points(), 0, 0, c.most()
	for _, p := range points {
		names, figures = max(names, ansi.StringWidth(p.label)), max(figures, len(format.Number(p.value)))
	}
	names = min(names, width/2)
	room := min(48, width-names-figures-2*len(gap))
	for _, p := range points {
		eighths := int(math.Round(p.value / most * float64(8*room)))
		bar := strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
		lines = append(lines, pad(ansi.Truncate(p.label, names, "…"), names, true)+gap+pad(format.Number(p.value), figures, false)+gap+bar)
	}
	return lines
}

func (c chart) plainTrace(width int) []string {
	span := fmt.Sprintf("%s %s to %s", c.axis, c.labels[0], c.labels[len(c.labels)-1])
	room := min(72, width-len(format.Number(c.most()))-8)
	c = c.thinned(room)
	var values []float64
	for _, v := range c.series[0].values {
		values = append(values, slices.Repeat([]float64{v}, room/len(c.labels))...)
	}
	plot := asciigraph.Plot(values, asciigraph.Height(4), asciigraph.LowerBound(0), asciigraph.YAxisValueFormatter(format.Number))
	return append(strings.Split(plot, "\n"), pad(span, len(values)+len(format.Number(c.most()))+3, false))
}
