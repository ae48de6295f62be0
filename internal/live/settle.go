package live

import (
	"context"
	"slices"
	"time"

	"llmtop/internal/monitor"
)

// A target that hangs is given up on after three seconds, and its row then says so.
const settleWithin = 5 * time.Second

// Settled waits for the first snapshot that has rates, with every server's
// first answer in it. It carries the events of those before it.
func Settled(ctx context.Context, snapshots <-chan monitor.Snapshot) (monitor.Snapshot, bool) {
	events := []monitor.Event{}
	var began time.Time
	var last monitor.Snapshot
	for {
		select {
		case <-ctx.Done():
			return monitor.Snapshot{}, false
		case s, ok := <-snapshots:
			if !ok { // a recording can end first
				last.Events = events
				return last, ctx.Err() == nil && !began.IsZero()
			}
			last, events = s, append(events, s.Events...)
			if began.IsZero() {
				began = time.Now()
			} else if time.Since(began) > settleWithin || !slices.ContainsFunc(s.Servers, func(e monitor.Server) bool { return e.Pending }) {
				s.Events = events
				return s, true
			}
		}
	}
}
