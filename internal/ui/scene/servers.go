package scene

import (
	"cmp"
	"slices"
	"strings"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
)

// Order is a way to sort the servers.
type Order int

// The orders, as the sort key goes through them.
const (
	Unsorted Order = iota
	BySpeed
	ByRAM
	ByState
	ByModel
	ByName
	orders
)

func (o Order) String() string {
	return [orders]string{"nothing", "tok/s", "RAM", "state", "model", "server"}[o]
}

func (o Order) compare(a, b *monitor.Server) int {
	const afterAll = "\xff"
	switch o {
	case BySpeed:
		return cmp.Compare(maybe.Or(b.DecodeTokS, -1), maybe.Or(a.DecodeTokS, -1))
	case ByRAM:
		return cmp.Compare(maybe.Or(b.MemoryBytes, -1), maybe.Or(a.MemoryBytes, -1))
	case ByState:
		return cmp.Compare(slices.Index(byUrgency, a.State), slices.Index(byUrgency, b.State))
	case ByModel:
		return compareNames(maybe.Or(a.Model, afterAll), maybe.Or(b.Model, afterAll))
	case ByName:
		return compareNames(a.Name, b.Name)
	}
	return 0
}

var byUrgency = []monitor.State{
	monitor.Down, monitor.Stalled, monitor.Unauthorized, monitor.Busy,
	monitor.Loading, monitor.Idle, monitor.Up, monitor.Sleeping,
}

// compareNames orders the numbers in names by value: 8b before 14b, and :8080 before :11434.
func compareNames(a, b string) int {
	digits := func(s string) int { return len(s) - len(strings.TrimLeft(s, "0123456789")) }
	for a != "" && b != "" {
		i, j := digits(a), digits(b)
		if i == 0 || j == 0 {
			i, j = 1, 1
		}
		order := cmp.Or(cmp.Compare(i, j), cmp.Compare(a[:i], b[:j]))
		if order != 0 {
			return order
		}
		a, b = a[i:], b[j:]
	}
	return cmp.Compare(a, b)
}

// Servers are the servers as they are sorted and filtered, and the one selected.
type Servers struct {
	Rows []*monitor.Server
	// At is the selected row, and Key its entry.
	At     int
	Key    timeline.Key
	Order  Order
	Filter string

	all []monitor.Server
	// chosen is set once the user has picked a row, or work has.
	chosen bool
	// gone stands for a server that is no longer watched, while its past is looked at.
	gone *monitor.Server
}

// Selected is nil where there is no row.
func (t *Servers) Selected() *monitor.Server {
	if len(t.Rows) == 0 {
		return nil
	}
	return t.Rows[t.At]
}

// IsGone is true of the row that stands for a server that is no longer watched.
func (t *Servers) IsGone(server *monitor.Server) bool { return server == t.gone }

// Choose selects a row, or the nearest that there is.
func (t *Servers) Choose(row int) {
	t.chosen = true
	t.pick(row)
}

// NextOrder sorts by the next column.
func (t *Servers) NextOrder() {
	t.Order = (t.Order + 1) % orders
	t.fill(t.all)
}

// SetFilter shows only the rows that have each of some words.
func (t *Servers) SetFilter(filter string) {
	t.Filter = filter
	t.fill(t.all)
}

func (t *Servers) pick(row int) {
	t.At = max(0, min(row, len(t.Rows)-1))
	if len(t.Rows) > 0 {
		t.Key = timeline.KeyOf(t.Rows[t.At])
	}
}

func (t *Servers) fill(servers []monitor.Server) {
	t.all, t.Rows = servers, t.Rows[:0]
	for i := range servers {
		s := &servers[i]
		if Matches(t.Filter, s.Name, s.Host, maybe.Or(s.Model, ""), maybe.Or(s.Engine, ""), maybe.Or(s.Container, ""), string(s.State)) {
			t.Rows = append(t.Rows, s)
		}
	}
	if t.gone != nil {
		t.Rows = append(t.Rows, t.gone)
	}
	slices.SortStableFunc(t.Rows, t.Order.compare)

	busy := slices.IndexFunc(t.Rows, func(s *monitor.Server) bool { return s.State == monitor.Busy })
	sameEntry := slices.IndexFunc(t.Rows, func(s *monitor.Server) bool { return timeline.KeyOf(s) == t.Key })
	sameServer := slices.IndexFunc(t.Rows, func(s *monitor.Server) bool { return s.ID == t.Key.Server })
	switch {
	case !t.chosen && busy >= 0:
		t.Choose(busy)
	case sameEntry >= 0:
		t.pick(sameEntry)
	case sameServer >= 0: // its model came or went
		t.pick(sameServer)
	default:
		t.pick(t.At)
	}
}

// Matches says whether each word of a filter is in one of some texts, in any case.
func Matches(filter string, texts ...string) bool {
	if filter == "" {
		return true
	}
	all := strings.ToLower(strings.Join(texts, " "))
	for word := range strings.FieldsSeq(strings.ToLower(filter)) {
		if !strings.Contains(all, word) {
			return false
		}
	}
	return true
}

// SelectEntry selects a server by its key. One that is no longer watched gets a row by the name given.
func (s *Scene) SelectEntry(key timeline.Key, host, name string) {
	t := &s.Servers
	t.Key, t.chosen, t.gone = key, true, nil
	if !s.Recorded && s.ServerByID(key.Server) == nil {
		t.gone = &monitor.Server{
			ID: key.Server, Name: name, Host: host, Model: maybe.NonZero(key.Model),
			State: monitor.Down, Problem: new("no longer watched"),
		}
	}
	t.SetFilter("")
}
