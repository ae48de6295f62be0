package report

import (
	"io"
	"math"
	"slices"
	"strings"

	"llmtop/internal/bench/compare"
	"llmtop/internal/bench/record"
	"llmtop/internal/text/format"
)

// document holds only plain text. Each format escapes it in its own way.
type document struct {
	title string
	lead  []string
	// facts are the set-up in brief.
	facts    []compare.Fact
	sections []section
}

// section shows those of its parts that it has, in this order.
type section struct {
	title string
	// detail is folded away where a format can do that.
	detail bool
	place  place
	text   []string
	table  table
	list   []string
	code   []string
	charts []chart
}

// place orders the sections of a page, with the conclusions first. Text keeps them last, where a terminal leaves them in sight.
type place int

const (
	placeVerdict place = iota - 4
	placeSetup
	placeObjectives
	placeRanking
	placeBody
)

type table struct {
	heads []string
	// keys is how many of the first columns name the row.
	keys int
	// prose aligns the other columns left too.
	prose bool
	rows  [][]string
}

// chart has a value for each label in each series; NaN where it is unknown.
type chart struct {
	title, axis string
	labels      []string
	series      []series
	shape       shape
	// colours, where set, has one for each label of a chart of bars. Else each series has its own.
	colours []int
}

type shape int

const (
	// bars are for labels in no order, a curve for a growing load, and a trace for time.
	bars shape = iota
	curve
	trace
)

type series struct {
	name   string
	values []float64
	// intervals is empty, or has an entry for each value: nil where it has none.
	intervals []*record.Interval
}

func (s *series) add(value *float64, interval *record.Interval) {
	s.values, s.intervals = append(s.values, plotted(value)), append(s.intervals, interval)
}

// interval is nil where a value has none that can be drawn.
func (s series) interval(i int) *record.Interval {
	if i >= len(s.intervals) || s.intervals[i] == nil {
		return nil
	}
	low, high := plotted(&s.intervals[i].Low), plotted(&s.intervals[i].High)
	holdsValue := low <= s.values[i] && s.values[i] <= high
	if !holdsValue {
		return nil
	}
	return s.intervals[i]
}

func (d *document) add(s section) {
	s.table = s.table.known()
	s.charts = slices.DeleteFunc(s.charts, func(c chart) bool { return len(c.points()) < 2 || c.most() <= 0 })
	if len(s.text)+len(s.table.rows)+len(s.list)+len(s.code)+len(s.charts) > 0 {
		d.sections = append(d.sections, s)
	}
}

func (d document) write(w io.Writer, format Format, width int) error {
	var out strings.Builder
	switch format {
	case "markdown":
		d.markdown(&out)
	case "html":
		d.html(&out)
	default:
		d.plain(&out, max(40, width))
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func (t *table) row(cells ...string) { t.rows = append(t.rows, cells) }

func (t table) left(column int) bool { return t.prose || column < t.keys }

// known leaves out the columns in which nothing is.
func (t table) known() table {
	var columns []int
	keys := 0
	for i := range t.heads {
		filled := func(row []string) bool {
			unknown := row[i] == format.Unknown && !t.prose
			return row[i] != "" && !unknown
		}
		if slices.ContainsFunc(t.rows, filled) {
			columns = append(columns, i)
			if i < t.keys {
				keys++
			}
		}
	}
	t.keys = keys
	return t.only(columns)
}

func (t table) only(columns []int) table {
	pick := func(row []string) (cells []string) {
		for _, i := range columns {
			cells = append(cells, row[i])
		}
		return cells
	}
	part := table{heads: pick(t.heads), keys: t.keys, prose: t.prose}
	for _, row := range t.rows {
		part.row(pick(row)...)
	}
	return part
}

// point is one known value of a chart, for formats that show one series.
type point struct {
	label    string
	value    float64
	interval *record.Interval
	colour   int
}

// points go series by series along a curve. Bars of one label stand together.
func (c chart) points() (all []point) {
	add := func(s, i int) {
		own := c.series[s]
		if math.IsNaN(own.values[i]) {
			return
		}
		p := point{join(", ", own.name, c.labels[i]), own.values[i], own.interval(i), s}
		if c.shape == bars {
			p.label = join(": ", c.labels[i], own.name)
		}
		if c.colours != nil {
			p.colour = c.colours[i]
		}
		all = append(all, p)
	}
	for n := range len(c.series) * len(c.labels) {
		if c.shape == bars {
			add(n%len(c.series), n/len(c.series))
		} else {
			add(n/len(c.labels), n%len(c.labels))
		}
	}
	return all
}

// top is the end of an axis that has room for the error bars, unless they would flatten the values.
func (c chart) top() float64 {
	most := c.most()
	top := most
	for _, p := range c.points() {
		if p.interval != nil {
			top = max(top, p.interval.High)
		}
	}
	return min(top, 1.5*most)
}

func (c chart) most() (most float64) {
	for _, p := range c.points() {
		most = max(most, p.value)
	}
	return most
}

// thinned has at most n values in a series, each the highest of those that it stands for.
func (c chart) thinned(n int) chart {
	if len(c.labels) <= n {
		return c
	}
	size := (len(c.labels) + n - 1) / n
	thin := chart{title: c.title, axis: c.axis, shape: c.shape}
	for chunk := range slices.Chunk(c.labels, size) {
		thin.labels = append(thin.labels, chunk[0])
	}
	for _, s := range c.series {
		var values []float64
		for chunk := range slices.Chunk(s.values, size) {
			peak := math.NaN()
			known := slices.DeleteFunc(slices.Clone(chunk), math.IsNaN)
			if len(known) > 0 {
				peak = slices.Max(known)
			}
			values = append(values, peak)
		}
		thin.series = append(thin.series, series{name: s.name, values: values})
	}
	return thin
}

// plotted is NaN for what cannot be drawn.
func plotted[N int64 | float64](v *N) float64 {
	if v == nil || *v < 0 || float64(*v) > 1e15 {
		return math.NaN()
	}
	return float64(*v)
}

// join leaves out what is empty.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), separator)
}
