package usage

import (
	"math"
	"time"
)

// Filter picks a part of a ledger. The zero value passes all.
type Filter struct {
	// Since and Until bound the requests' ends. Either may be zero.
	Since, Until time.Time
	// Wants says whether a server is asked for. It may be nil.
	Wants func(host, serverID string) bool
	// Except leaves out the times that another history has covered. It may be nil.
	Except *Coverage
}

func (f *Filter) window() stretch {
	w := stretch{0, math.MaxInt64}
	if !f.Since.IsZero() {
		w.from = f.Since.UnixMilli()
	}
	if !f.Until.IsZero() {
		w.to = f.Until.UnixMilli()
	}
	return w
}

func (f *Filter) wants(o *Owner) bool { return f.Wants == nil || f.Wants(o.Host, o.Server) }

func (f *Filter) passes(k *kind, r *row) bool {
	return f.takesEnd(f.window(), k.Server, r.endedMs()) && f.wants(&k.Owner)
}

func (f *Filter) takesEnd(window stretch, server string, endedMs int64) bool {
	if endedMs < window.from || endedMs > window.to {
		return false
	}
	covered := f.Except.of(server)
	return covered == nil || !covered.has(endedMs)
}

// share is the part of a span that passes by its time, from 0 to 1.
func (f *Filter) share(s *Span) float64 {
	window := f.window()
	if s.LengthMs == 0 {
		if f.takesEnd(window, s.Server, s.FromMs) {
			return 1
		}
		return 0
	}
	part := stretch{max(s.FromMs, window.from), min(s.toMs(), window.to)}
	ms := max(part.to-part.from, 0)
	covered := f.Except.of(s.Server)
	if covered != nil && ms > 0 {
		ms -= covered.within(part)
	}
	return float64(ms) / float64(s.LengthMs)
}

// Coverage is when each server was recorded. The zero value is empty.
//
// A machine that is watched over ssh can be in two histories at once: its own, and the watcher's.
type Coverage struct{ servers map[string]*times }

// Add takes in the times that a ledger covers.
func (c *Coverage) Add(l *Ledger) {
	if c.servers == nil {
		c.servers = map[string]*times{}
	}
	for i := range l.Spans {
		s := &l.Spans[i]
		if s.Server != "" && s.Caller == "" {
			timesOf(c.servers, s.Server).add(stretch{s.FromMs, s.toMs()})
		}
	}
}

func (c *Coverage) of(server string) *times {
	if c == nil {
		return nil
	}
	return c.servers[server]
}

func timesOf(all map[string]*times, name string) *times {
	if all[name] == nil {
		all[name] = &times{}
	}
	return all[name]
}
