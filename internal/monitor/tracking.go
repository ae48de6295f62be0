package monitor

import (
	"slices"
	"strconv"
	"time"

	"llmtop/internal/monitor/callers"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

// tracking is what a server keeps of its requests.
type tracking struct {
	runners requests.Runners
	// inFlight is as of the last round.
	inFlight []Request
	// unlisted is the last round of a model that came and went before its server listed it.
	unlisted requests.Round
}

// track gives a listed model the runner that it now has.
func (s *server) track(m *model) {
	runner := s.tracking.runners.List(m.Name, m.Port, m.meter.runner, s.host.now)
	if runner != m.meter.runner {
		runner.Fresh = runner.Fresh || m.meter.fresh
		m.meter.runner = runner
		s.resume(m)
	}
	if !m.Metered {
		runner.Interrupt()
	}
}

// runnerAt is that of the model which was listed at a port, or nil. A model can be listed by its file until its name is known.
func (s *server) runnerAt(port int) *requests.Runner {
	for _, m := range s.models {
		if port != 0 && m.Port == port {
			return m.meter.runner
		}
	}
	return nil
}

// untrack ends the requests of a run of the server that is over.
func (s *server) untrack() {
	for _, m := range s.models {
		m.meter.runner.Abandon(s.host.now)
	}
	s.closeRequests(false)
	s.tracking = tracking{}
}

// closeRequests ends the round of each of a server's runners.
func (s *server) closeRequests(working bool) {
	t, now := &s.tracking, s.host.now
	for _, m := range s.models {
		// The log can name a model's runner after the list that had the model, and no other list need come.
		if m.Port == 0 && !m.Metered {
			s.track(m)
		}
		// A server whose process is not seen may only be out of reach for a while.
		mayBeOutOfReach := s.found.Instance == "" && now-m.meter.lastAt <= stallAfter
		serverGone := s.status.Health == sample.Down && !mayBeOutOfReach
		if serverGone || m.Health == sample.Down {
			m.meter.runner.Abandon(now)
		}
	}
	t.inFlight, t.unlisted = nil, requests.Round{}
	var tracked []callers.Request
	t.runners.Close(now, func(runner *requests.Runner, round requests.Round) {
		i := slices.IndexFunc(s.models, func(m *model) bool { return m.meter.runner == runner })
		if i >= 0 {
			s.models[i].meter.totals.add(round.Counts)
			s.models[i].meter.closeRound(round, now, s.host.interval, working)
		} else if round.Worked && runner.Model != "" {
			s.host.totalsOf(s.key, runner.Model).add(round.Counts)
			t.unlisted = round
		}
		for _, record := range slices.Concat(round.Ended, runner.InFlight(now)) {
			tracked = append(tracked, callers.Request{Key: callers.Key{Runner: runner, Number: record.Number}, Record: &record})
		}
	})
	s.listRequests(tracked, working)
}

// newRequestID numbers a request by the millisecond in which it came, so that
// a replay and a later llmtop give no two the same id.
func (s *server) newRequestID(came time.Duration) string {
	h := s.host
	h.lastRequest = max(h.lastRequest+1, h.timeOf(came).UnixMilli())
	return s.id() + "#" + strconv.FormatInt(h.lastRequest, 10)
}

// timeOf is the time of day at a monotonic time.
func (h *host) timeOf(at time.Duration) time.Time { return h.wall.Add(at - h.now) }

// takeRequests returns the host's requests: those that ended since the last call, and those in flight.
func (h *host) takeRequests() []Request {
	list := h.ended
	h.ended = nil
	if h.linkProblem != "" {
		return list
	}
	for _, s := range h.servers {
		list = append(list, s.tracking.inFlight...)
	}
	return list
}
