package monitor

import (
	"math"
	"slices"
	"strings"
	"time"
)

const (
	// sameMoment is how far apart two witnesses can place one event.
	sameMoment = 2 * time.Second
	// The kernel log has a clock of its own, which drifts by seconds an hour.
	kernelDrift = time.Hour
)

// Untold returns the events of more that known, which is oldest first, lacks.
// Each llmtop that starts tells again of the kills that it can still find.
func Untold(known, more []Event) (untold []Event) {
	// The kills of a restart loop are closer than sameMoment, so each stands for one other only.
	paired := map[int]bool{}
	for _, e := range more {
		match, nearest := -1, time.Duration(math.MaxInt64)
		from, _ := slices.BinarySearchFunc(known, earliest(e).Add(-kernelDrift), func(k Event, t time.Time) int { return k.Time.Compare(t) })
		for i := from; i < len(known); i++ {
			if apart := known[i].Time.Sub(e.Time).Abs(); apart < nearest && !paired[i] && same(known[i], e) {
				match, nearest = i, apart
			}
		}
		if paired[match] = true; match < 0 {
			untold = append(untold, e)
		}
	}
	return untold
}

// earliest is before an event's time where only a counter told of it.
func earliest(e Event) time.Time {
	if p := e.PostMortem; p != nil && p.Earliest != nil {
		return *p.Earliest
	}
	return e.Time
}

// same lets a witness that came late not know the server, the model or the moment.
func same(a, b Event) bool {
	agree := func(x, y *string) bool { return x == nil || y == nil || *x == *y }
	if a.Kind != b.Kind || a.Host != b.Host {
		return false
	}
	// With no server, these tell of the host's link.
	if (a.Kind == WentDown || a.Kind == WentUp) && (a.ServerID == nil) != (b.ServerID == nil) {
		return false
	}
	if x, y := pidOf(a), pidOf(b); x != "" && y != "" {
		return x == y && a.Time.Sub(b.Time).Abs() <= kernelDrift
	}
	return agree(a.ServerID, b.ServerID) && agree(a.Model, b.Model) &&
		earliest(a).Sub(b.Time) <= sameMoment && earliest(b).Sub(a.Time) <= sameMoment
}

// pidOf is the end of a victim's name where that is "(pid N)".
func pidOf(e Event) (pid string) {
	if e.PostMortem != nil {
		_, pid, _ = strings.Cut(e.PostMortem.Victim, "(pid ")
	}
	return pid
}
