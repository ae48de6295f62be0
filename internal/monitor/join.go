package monitor

import (
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/deaths"
)

// Update adds a snapshot's events to a list, which is oldest first and stays so. An event with
// a known id replaces the earlier one. It also returns the events that were new to the list.
func Update(list, events []Event) (updated, added []Event) {
	var traced []Event
	for _, e := range events {
		i := -1
		if e.ID != "" {
			i = slices.IndexFunc(list, func(old Event) bool { return old.ID == e.ID })
		}
		switch {
		case e.PostMortem != nil && e.PostMortem.Past && e.Was == nil:
			traced = append(traced, e)
		case i >= 0:
			list[i] = e
		default:
			list = append(list, e)
			added = append(added, e)
		}
	}
	if len(events) > 0 {
		slices.SortStableFunc(list, byTime)
	}
	list, found := Join(list, traced)
	return list, append(added, found...)
}

// Join adds the events that another llmtop reported to a list, which is oldest first and stays so. Where both
// have an event, it keeps the better informed one under the list's id. It also returns the events that were new to the list.
func Join(list, more []Event) (joined, added []Event) {
	if len(more) == 0 {
		return list, nil
	}
	more = lastOfEach(more)
	for i, j := range deaths.Pair(marks(list), marks(more)) {
		e := more[i]
		switch {
		case j < 0:
			added = append(added, e)
		case e.ID == list[j].ID && e.Was != nil, knowsMore(e, list[j]):
			e.ID = list[j].ID
			list[j] = e
		}
	}
	list = append(list, added...)
	slices.SortStableFunc(list, byTime)
	return list, added
}

// lastOfEach leaves out the events that came again later.
func lastOfEach(events []Event) []Event {
	last := map[string]int{}
	for i, e := range events {
		last[e.ID] = i
	}
	kept := make([]Event, 0, len(last))
	for i, e := range events {
		if e.ID == "" || last[e.ID] == i {
			kept = append(kept, e)
		}
	}
	return kept
}

// knowsMore prefers a known cause, and then a death that was watched to one that was found afterwards.
func knowsMore(e, other Event) bool {
	worth := func(e Event) (n int) {
		p := e.PostMortem
		if p == nil {
			return 0
		}
		for _, good := range []bool{e.Kind != Crash, e.Confidence == Certain, p.Earliest == nil, !p.Past} {
			n *= 2
			if good {
				n++
			}
		}
		return n
	}
	return worth(e) > worth(other)
}

func byTime(a, b Event) int { return a.Time.Compare(b.Time) }

func marks(events []Event) []deaths.Mark {
	marks := make([]deaths.Mark, len(events))
	for i := range events {
		marks[i] = events[i].mark()
	}
	return marks
}

func (e *Event) mark() deaths.Mark {
	class := string(e.Kind)
	switch {
	case e.IsDeath():
		class = "death"
	case e.ServerID == nil: // a host's link goes down and up too
		class += " of the host"
	}
	m := deaths.Mark{
		ID: e.ID, Class: e.Host + " " + class, From: e.Time, To: e.Time,
		Server: maybe.Value(e.ServerID), Model: maybe.Value(e.Model),
	}
	if p := e.PostMortem; p != nil {
		m.From, m.PID, m.Traced = maybe.Or(p.Earliest, e.Time), maybe.Value(p.PID), p.Past
	}
	return m
}

// Traces reports whether the event is a death that was found afterwards, and the same as one reported of that server at that time.
func (e *Event) Traces(serverID string, at time.Time) bool {
	m := e.mark()
	return m.Traced && m.Server == serverID && deaths.Same(m, deaths.Mark{Class: m.Class, From: at, To: at})
}
