package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
)

// orders are the ways to sort the table, each named for its column.
var orders = [...]struct {
	column  string
	compare func(a, b *monitor.Server) int
}{
	{"", func(_, _ *monitor.Server) int { return 0 }},
	{"TOK/S", func(a, b *monitor.Server) int {
		return cmp.Compare(maybe.Or(b.DecodeTokS, -1), maybe.Or(a.DecodeTokS, -1))
	}},
	{"RAM", func(a, b *monitor.Server) int {
		return cmp.Compare(maybe.Or(b.MemoryBytes, -1), maybe.Or(a.MemoryBytes, -1))
	}},
	{"STATE", func(a, b *monitor.Server) int { return cmp.Compare(urgency(a.State), urgency(b.State)) }},
	{"MODEL", func(a, b *monitor.Server) int {
		return compareNames(maybe.Or(a.Model, "\xff"), maybe.Or(b.Model, "\xff"))
	}},
	{"SERVER", func(a, b *monitor.Server) int { return compareNames(a.Name, b.Name) }},
}

// compareNames orders the numbers in names by value: 8b before 14b, and :8080 before :11434.
func compareNames(a, b string) int {
	digits := func(s string) int { return len(s) - len(strings.TrimLeft(s, "0123456789")) }
	for a != "" && b != "" {
		i, j := digits(a), digits(b)
		if i == 0 || j == 0 {
			i, j = 1, 1
		}
		if c := cmp.Or(cmp.Compare(i, j), cmp.Compare(a[:i], b[:j])); c != 0 {
			return c
		}
		a, b = a[i:], b[j:]
	}
	return cmp.Compare(a, b)
}

func urgency(s monitor.State) int {
	return slices.Index([]monitor.State{
		monitor.Down, monitor.Stalled, monitor.Unauthorized, monitor.Busy, monitor.Loading, monitor.Idle, monitor.Up, monitor.Sleeping,
	}, s)
}

// table is the servers as they are sorted and filtered, and the one selected.
type table struct {
	rows     []*monitor.Server
	order    int
	filter   string
	selected timeline.Key
	// at is the selected row, and top the first in view.
	at, top int
	// chosen is set once the user has picked a row, or work has.
	chosen bool
	// gone stands for a server that is no longer watched, while its past is looked at.
	gone *monitor.Server
}

func (t *table) fill(servers []monitor.Server) {
	t.rows = t.rows[:0]
	for i := range servers {
		if s := &servers[i]; t.matches(s) {
			t.rows = append(t.rows, s)
		}
	}
	if t.gone != nil {
		t.rows = append(t.rows, t.gone)
	}
	slices.SortStableFunc(t.rows, orders[t.order].compare)
	// The selection stays with its server when the model comes or goes.
	for i, same := range []func(*monitor.Server) bool{
		func(s *monitor.Server) bool { return !t.chosen && s.State == monitor.Busy },
		func(s *monitor.Server) bool { return timeline.KeyOf(s) == t.selected },
		func(s *monitor.Server) bool { return s.ID == t.selected.Server },
	} {
		if at := slices.IndexFunc(t.rows, same); at >= 0 {
			t.at, t.chosen = at, t.chosen || i == 0
			break
		}
	}
	t.pick(t.at)
}

func (t *table) matches(s *monitor.Server) bool {
	if t.filter == "" {
		return true
	}
	text := strings.ToLower(strings.Join([]string{s.Name, s.Host, maybe.Or(s.Model, ""), maybe.Or(s.Engine, ""), maybe.Or(s.Container, ""), string(s.State)}, " "))
	for word := range strings.FieldsSeq(strings.ToLower(t.filter)) {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}

func (t *table) pick(at int) {
	if t.at = max(0, min(at, len(t.rows)-1)); len(t.rows) > 0 {
		t.selected = timeline.KeyOf(t.rows[t.at])
	}
}

func (m *model) selectedServer() *monitor.Server {
	if len(m.table.rows) == 0 {
		return nil
	}
	return m.table.rows[m.table.at]
}

func (m *model) drawTable(a area) {
	t := &m.table
	t.top = scrollTo(t.top, t.at, len(t.rows), a.h-1)
	inView := t.rows[t.top:min(len(t.rows), t.top+max(a.h-1, 0))]
	columns := m.columns(a.w - 4)
	x, figures := 3, 0
	for _, c := range columns {
		cells := a.part(rect{x, 0, c.width, a.h})
		title := say(faint, c.title)
		if c.title == orders[t.order].column {
			title = say(accent, c.title)
		}
		c.write(cells, 0, title)
		for i, s := range inView {
			switch {
			case figures > 0 && s.Problem != nil:
			case c.cell == nil:
				m.drawHistory(cells.row(i+1), s)
			default:
				c.write(cells, i+1, c.cell(s))
			}
		}
		if x += c.width + columnGap; c.title == "STATE" {
			figures = x
		}
	}
	for i, s := range inView {
		row := a.row(i + 1)
		if s.Problem != nil {
			row.inset().write(figures-1, 0, say(dim, *s.Problem))
		}
		if t.top+i == t.at && len(t.rows) > 1 {
			row.put(1, 0, '▸', accent)
			row.tint(selected)
		}
	}
	if t.top > 0 {
		a.put(1, 0, '↑', faint)
	}
	if t.top+len(inView) < len(t.rows) && t.at != t.top+len(inView)-1 {
		a.put(1, a.h-1, '↓', faint)
	}
}

func (m *model) drawHistory(a area, s *monitor.Server) {
	values := m.readOf(timeline.KeyOf(s), timeline.Decode, m.window.axis(a.w, m.shown.Time))[1:]
	most, known := peak(values)
	if known { // dots lead the eye over what has not been seen yet
		a.fill('·', border)
	}
	a.bars(values, roundUp(most), decodeHue, decodeHue)
}

// tableNote says how the table is narrowed, and where in it the selection is when not all rows are in view.
func (m *model) tableNote(inView int) line {
	var filter, place line
	n := len(m.table.rows)
	if m.table.filter != "" {
		filter = say(warn, "/"+m.table.filter).add(faint, fmt.Sprintf(" hides %d", max(0, len(m.shown.Servers)-n)))
	}
	if n > max(inView, 0) {
		place = say(faint, fmt.Sprintf("%d of %d", m.table.at+1, n))
	}
	return fit(m.width, "  ", filter, place)
}
