package scene

import (
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
)

const (
	// maxEvents bounds the list. Deaths are the last to go.
	maxEvents = 1000
	maxAlarms = 99
	// An older death is listed, but is no news.
	alarmAge = 24 * time.Hour
	bellAge  = time.Minute
)

// Dismissal is a death whose banner the user has put away.
type Dismissal struct {
	ID       string    `json:"id"`
	ServerID string    `json:"server_id"`
	Time     time.Time `json:"time"`
}

// covers is also true where a later llmtop found the death through another source, and so gave it another id.
func (d Dismissal) covers(e *monitor.Event) bool {
	sameID := d.ID != "" && d.ID == e.ID
	return sameID || e.Traces(d.ServerID, d.Time)
}

// Events are what has happened, each once.
type Events struct {
	// All and Alarms are oldest first. Alarms are the deaths for the banner.
	All, Alarms []monitor.Event
	Dismissed   []Dismissal
}

func (l *Events) forget() { l.All, l.Alarms = nil, nil }

// Recall adds events from the history. They raise no banner.
func (l *Events) Recall(events []monitor.Event) {
	l.All, _ = monitor.Join(l.All, events)
	l.trim()
}

func (l *Events) take(s *monitor.Snapshot) (ring bool) {
	if len(s.Events) == 0 {
		return false
	}
	l.All, _ = monitor.Update(l.All, s.Events)
	l.trim()
	return l.Raise(s.Events, s.Time)
}

// Raise puts the deaths among some events on the banner, and reports whether one has only just happened.
// The banner has a list of its own, so that it does not matter whether the history told of a death first.
func (l *Events) Raise(events []monitor.Event, now time.Time) (ring bool) {
	news := slices.DeleteFunc(slices.Clone(events), func(e monitor.Event) bool {
		dismissed := slices.ContainsFunc(l.Dismissed, func(d Dismissal) bool { return d.covers(&e) })
		return !e.IsDeath() || dismissed || now.Sub(e.Time) > alarmAge
	})
	alarms, added := monitor.Update(l.Alarms, news)
	l.Alarms = alarms[max(0, len(alarms)-maxAlarms):]
	return slices.ContainsFunc(added, func(e monitor.Event) bool { return now.Sub(e.Time) < bellAge })
}

func (l *Events) trim() {
	for len(l.All) > maxEvents {
		oldest := slices.IndexFunc(l.All[:maxEvents/2], func(e monitor.Event) bool { return !e.IsDeath() })
		oldest = max(oldest, 0)
		l.All = slices.Delete(l.All, oldest, oldest+1)
	}
}

// Dismiss takes the newest n deaths off the banner for good, and returns them.
func (l *Events) Dismiss(n int) []Dismissal {
	kept := max(0, len(l.Alarms)-n)
	var dismissed []Dismissal
	for _, e := range l.Alarms[kept:] {
		dismissed = append(dismissed, Dismissal{e.ID, maybe.Or(e.ServerID, ""), e.Time})
	}
	l.Alarms = l.Alarms[:kept]
	l.Dismissed = append(l.Dismissed, dismissed...)
	return dismissed
}

// Routine is true of clean starts and stops, loads and gaps, which would crowd out what matters.
func Routine(e *monitor.Event) bool {
	switch e.Kind {
	case monitor.WentUp, monitor.ModelLoaded, monitor.ModelUnloaded, monitor.Gap:
		return true
	case monitor.WentDown: // what dies has an event of its own, and what stays down has its row
		return e.ServerID != nil
	}
	return false
}
