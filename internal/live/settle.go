package live

import (
	"context"
	"slices"
	"time"

	"llmtop/internal/monitor"
)

// A target that hangs is given up on after three seconds, and its row then says so.
const settleWithin = 5 * time.Second

// Await has Settled wait for a host whose samples can begin late, as over ssh. Call it before Run.
func (l *Loop) Await(host string) { l.monitor.Await(host) }

// Settled waits for the first snapshot that has rates, with every host's and every server's
// first answer in it. It carries the events and the ended requests of those before it.
func Settled(ctx context.Context, snapshots <-chan monitor.Snapshot) (monitor.Snapshot, bool) {
	var began time.Time
	last := monitor.Snapshot{Events: []monitor.Event{}}
	for {
		select {
		case <-ctx.Done():
			return monitor.Snapshot{}, false
		case s, ok := <-snapshots:
			if !ok { // a recording can end first
				return last, ctx.Err() == nil && !began.IsZero()
			}
			s.Events = append(last.Events, s.Events...)
			if ended := Ended(last.Requests); ended != nil {
				s.Requests = append(ended, s.Requests...)
			}
			last = s
			pending := s.Pending || slices.ContainsFunc(s.Servers, func(e monitor.Server) bool { return e.Pending })
			if began.IsZero() {
				began = time.Now()
			} else if !pending || time.Since(began) > settleWithin {
				return s, true
			}
		}
	}
}

// Loaded is Settled, and then waits up to patience until no server is still starting.
// If it has to wait, it first passes the name of such a server to waiting.
func Loaded(ctx context.Context, snapshots <-chan monitor.Snapshot, patience time.Duration, waiting func(name string)) monitor.Snapshot {
	starting := func(e monitor.Server) bool { return e.State == monitor.Loading && e.Model == nil }
	s, ok := Settled(ctx, snapshots)
	if i := slices.IndexFunc(s.Servers, starting); i >= 0 {
		waiting(s.Servers[i].Name)
	}
	deadline := time.Now().Add(patience)
	for ok && slices.ContainsFunc(s.Servers, starting) && time.Now().Before(deadline) {
		s, ok = <-snapshots
	}
	return s
}
