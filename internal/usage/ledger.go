// Package usage keeps what the servers did in a compact form, and sums it. It does no I/O and reads no clock.
//
// A Ledger is made from snapshots. It has a row for each request that ended, and spans of at most
// a minute for what belongs to no single request: energy, and work that only a server's counters show.
package usage

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/sample/stream"
	"llmtop/internal/text"
)

// Ledger is what the servers did in a stretch of time. The zero value is empty.
type Ledger struct {
	tables
	// rows are packed one after another, in the order in which the requests ended.
	rows []byte
	// lastStarted and the indexes are needed only while rows are added.
	lastStarted int64
	kindIndex   map[kindKey]int
	detailIndex map[string]int
}

// tables are the part of a ledger that is stored as JSON.
type tables struct {
	Kinds []kind `json:"kinds,omitempty"`
	// Details are JSON, which is parsed only for a request that is shown.
	Details []json.RawMessage `json:"details,omitempty"`
	Spans   []Span            `json:"spans,omitempty"`
	// ShiftMs is added to each row's time.
	ShiftMs int64 `json:"shift,omitempty"`
}

// Owner is whom a span is about. With only Host set, the span says that the host was being recorded.
type Owner struct {
	Host   string `json:"h,omitempty"`
	Server string `json:"s,omitempty"`
	Model  string `json:"m,omitempty"`
	Caller string `json:"c,omitempty"`
}

// Span is a time without a gap, within one minute of the clock.
type Span struct {
	Owner
	// FromMs is a Unix time.
	FromMs   int64 `json:"at"`
	LengthMs int64 `json:"ms"`
	// Blind is set where the server did not show whether it worked.
	Blind bool `json:"blind,omitempty"`
	Energy
	Unlisted
}

func (s *Span) toMs() int64 { return s.FromMs + s.LengthMs }

// Energy is what GPUs took. A nil figure had no reading.
type Energy struct {
	Joules     *float64 `json:"j,omitempty"`
	IdleJoules *float64 `json:"idle_j,omitempty"`
	// Rough is set where the GPU had other work too, or a reading was missed.
	Rough bool `json:"rough,omitempty"`
}

// Unlisted is work that a server's counters show, and no request's row does.
type Unlisted struct {
	Requests     int64 `json:"n,omitempty"`
	PromptTokens int64 `json:"prompt,omitempty"`
	CachedTokens int64 `json:"cached,omitempty"`
	GenTokens    int64 `json:"gen,omitempty"`
	BusyMs       int64 `json:"busy,omitempty"`
	// FirstTokens are from the server's own histogram.
	FirstTokens []Wait `json:"first,omitempty"`
	// Guessed is set where the counters are estimates, and Unnumbered where they do not tell how many requests it was.
	Guessed    bool `json:"guessed,omitempty"`
	Unnumbered bool `json:"unnumbered,omitempty"`
	// NoPrompt and NoGen are set where the server worked, and that counter was unknown.
	NoPrompt bool `json:"no_prompt,omitempty"`
	NoGen    bool `json:"no_gen,omitempty"`
}

// Wait is Count requests whose first token took about Ms.
type Wait struct {
	Ms    float64 `json:"ms"`
	Count int64   `json:"n"`
}

// MarshalBinary writes a line of JSON, and then the rows.
func (l *Ledger) MarshalBinary() ([]byte, error) {
	head, err := json.Marshal(l.tables)
	if err != nil {
		return nil, err
	}
	return append(append(head, '\n'), l.rows...), nil
}

// UnmarshalBinary keeps data. It does not trust it, as a ledger can come from another machine.
func (l *Ledger) UnmarshalBinary(data []byte) error {
	head, rows, found := bytes.Cut(data, []byte{'\n'})
	if !found {
		return errors.New("the list of requests is cut off")
	}
	*l = Ledger{rows: rows}
	if err := json.Unmarshal(head, &l.tables); err != nil {
		*l = Ledger{}
		return err
	}
	stream.CleanAll(&l.Kinds)
	for i := range l.Spans {
		l.Spans[i].clean()
	}
	return nil
}

func (s *Span) clean() {
	s.Owner = Owner{text.Clean(s.Host), text.Clean(s.Server), text.Clean(s.Model), text.Clean(s.Caller)}
	s.LengthMs = min(max(s.LengthMs, 0), time.Minute.Milliseconds())
}

// Moved is the part of l that tells of host, under the name and by the clock of another machine.
func (l *Ledger) Moved(host, name string, skew time.Duration) *Ledger {
	rename := func(server string) string {
		if server == "" {
			return ""
		}
		return name + strings.TrimPrefix(server, host)
	}
	moved := &Ledger{}
	moved.Details, moved.ShiftMs = l.Details, l.ShiftMs+skew.Milliseconds()
	for _, s := range l.Spans {
		if s.Host == host {
			s.Host, s.Server = name, rename(s.Server)
			s.FromMs += skew.Milliseconds()
			moved.Spans = append(moved.Spans, s)
		}
	}
	for r := range l.each {
		k := l.Kinds[r.kind]
		if k.Host != host {
			continue
		}
		k.Host, k.Server = name, rename(k.Server)
		kept := *r
		kept.startedMs -= l.ShiftMs
		kept.kind = moved.kindOf(k)
		moved.addRow(&kept)
	}
	return moved
}

// Requests returns the last n that pass the filter, or all of them where n is zero, in the order of their ends.
func (l *Ledger) Requests(f Filter, n int) []monitor.Request {
	var rows []row
	for r := range l.each {
		if !f.passes(&l.Kinds[r.kind], r) {
			continue
		}
		rows = append(rows, *r)
		if n > 0 && len(rows) >= 2*n {
			rows = lastEnded(rows, n)
		}
	}
	rows = lastEnded(rows, cmp.Or(n, len(rows)))
	list := make([]monitor.Request, len(rows))
	for i := range rows {
		list[i] = l.request(&rows[i])
	}
	return list
}

// lastEnded keeps n rows. They are stored round by round, which within a round is not the order of their ends.
func lastEnded(rows []row, n int) []row {
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a.endedMs(), b.endedMs()) })
	return slices.Delete(rows, 0, max(len(rows)-n, 0))
}

// Count is the number of requests that pass the filter.
func (l *Ledger) Count(f Filter) (n int) {
	for r := range l.each {
		if f.passes(&l.Kinds[r.kind], r) {
			n++
		}
	}
	return n
}

// End is the time of the last snapshot, or zero for an empty ledger.
func (l *Ledger) End() (end time.Time) {
	for i := range l.Spans {
		if to := time.UnixMilli(l.Spans[i].toMs()); to.After(end) {
			end = to
		}
	}
	return end
}
