package monitor

import (
	"time"

	"llmtop/internal/monitor/callers"
	"llmtop/internal/monitor/requests"
)

// A collector that starts this soon after the last one's last round has taken over from it.
const takeoverWithin = time.Minute

// handover lets a model's requests keep their ids and counts when another llmtop takes over the collecting.
type handover struct {
	requests.Handover
	// instance and port identify the model's process. The handover expires at until.
	instance string
	port     int
	until    time.Time
	// ids are those of the requests in flight, by task.
	ids map[int64]string
}

// handOver closes the last collector's round, before a Start sample at that time resets the monotonic clock.
func (h *host) handOver(start time.Time) {
	until := h.timeOf(h.tickAt).Add(h.interval + takeoverWithin)
	if start.Equal(h.started) || start.After(until) {
		return
	}
	for _, s := range h.servers {
		s.closeRequests(s.working)
		for _, m := range s.models {
			s.handOver(m, until)
		}
	}
}

func (s *server) handOver(m *model, until time.Time) {
	runner := m.meter.runner
	if !runner.Counting() {
		return
	}
	next := &handover{Handover: runner.Handover(), instance: s.found.Instance, port: runner.Port, until: until, ids: map[int64]string{}}
	for _, r := range runner.InFlight(s.host.now) {
		next.ids[r.Task] = s.calling.ids[callers.Key{Runner: runner, Number: r.Number}]
	}
	m.meter.totals.handover = next
}

// resume gives a model's new runner the handover, if there is one and it is of the same run.
func (s *server) resume(m *model) {
	last, runner := m.meter.totals.handover, m.meter.runner
	if last == nil {
		return
	}
	m.meter.totals.handover = nil
	sameRun := last.instance == s.found.Instance && last.port == runner.Port
	if sameRun && s.host.wall.Before(last.until) {
		runner.Resume(last.Handover)
		m.meter.resumedIDs = last.ids
	}
}

// resumedID is the id that a request had under the last collector, or empty.
func (s *server) resumedID(r callers.Request) (id string) {
	for _, m := range s.models {
		if m.meter.runner == r.Runner {
			id = m.meter.resumedIDs[r.Task]
			delete(m.meter.resumedIDs, r.Task)
		}
	}
	return id
}
