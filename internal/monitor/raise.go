package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/deaths"
	"llmtop/internal/sample"
)

// raise queues an event. Unless it says otherwise, it is new, certain and happens now.
// It returns the event's id, under which it can be raised again with Was set.
func (h *host) raise(e Event) (id string) {
	if e.Time.IsZero() {
		e.Time = h.wall
	}
	e.Time = stamp(e.Time)
	e.Host = h.name
	e.Confidence = cmp.Or(e.Confidence, Certain)
	if e.Evidence == nil {
		e.Evidence = []string{}
	}
	e.AdviceSteps = append([]string{}, e.Steps()...)
	e.Advice = maybe.NonZero(strings.Join(e.AdviceSteps, " "))
	h.nameServer(&e)
	if e.ID == "" {
		e.ID = h.newID(e)
	}
	h.events = append(h.events, e)
	return e.ID
}

// nameServer fills in the server's name, and the message of an event that was raised with a summary alone.
func (h *host) nameServer(e *Event) {
	srv := h.server(h.keyOf(*e))
	if srv != nil && e.Server == nil {
		e.Server = new(srv.found.Name)
	}
	e.Message = cmp.Or(e.Message, maybe.Or(e.Server, h.name)+" "+e.Summary)
	e.Summary = cmp.Or(e.Summary, e.Message)
}

func (*host) keyOf(e Event) string { return sample.ParseServerID(maybe.Value(e.ServerID)).Key }

// newID depends only on samples, so a replay gives the same. Where it can, it leaves out the
// host's name and the wall clock, which differ between the two ends of an ssh link.
func (h *host) newID(e Event) string {
	moment := fmt.Sprint(h.bootID, int64(h.now))
	upOrDown := e.Kind == WentDown || e.Kind == WentUp
	ofLink := e.ServerID == nil && upOrDown
	if h.bootID == "" || ofLink {
		moment = fmt.Sprint(h.name, h.wall.UnixNano())
	}
	id := deaths.ID(moment, string(e.Kind), h.keyOf(e), maybe.Value(e.Model))
	for slices.ContainsFunc(h.events, func(other Event) bool { return other.ID == id }) {
		id = deaths.ID(id)
	}
	return id
}
