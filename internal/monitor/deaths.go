package monitor

import (
	"cmp"
	"slices"
	"time"

	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/monitor/deaths"
	"llmtop/internal/sample"
)

const (
	// A post-mortem looks back this far, and at this many lines of the log.
	lookBack  = time.Minute
	tailLines = 20
	// Memory that is this full can run out before the next reading.
	nearlyFull = 0.9
)

// records is what a host keeps for post-mortems and memory warnings.
type records struct {
	judge deaths.Judge
	// byKey keeps a server's record after the server has gone, since its kill can be reported later.
	byKey map[string]*record
}

type record struct {
	name    string
	moments []moment
	risk    risk
	// lastUp is when the server was last seen not to be down.
	lastUp time.Time
}

// moment is what a server was doing at the end of a round.
type moment struct {
	at      time.Time
	usage   *sample.Usage
	machine *sample.Machine
	state   State
	models  []modelState
	// stalled is set while it keeps waiting for memory.
	stalled bool
}

type modelState struct {
	sample.Model
	shape *sample.Shape
	// gpus are those that it was on, with the memory that it could have there.
	gpus []ceiling.Device
	busy *int64
}

func (h *host) record(key string) *record {
	if h.deaths.byKey == nil {
		h.deaths.byKey = map[string]*record{}
	}
	if h.deaths.byKey[key] == nil {
		h.deaths.byKey[key] = &record{}
	}
	return h.deaths.byKey[key]
}

// restartDeaths resets the records for a new collector, which reports earlier deaths again.
func (h *host) restartDeaths() {
	h.deaths.judge.Restart()
	clear(h.deaths.byKey)
}

func (h *host) closeDeaths() {
	for key, r := range h.deaths.byKey {
		recent := len(r.moments) > 0 && h.wall.Sub(r.moments[len(r.moments)-1].at) < 2*lookBack
		if !recent && h.server(key) == nil {
			delete(h.deaths.byKey, key)
		}
	}
	for _, s := range h.servers {
		r := h.record(s.key)
		r.name = s.found.Name
		// A death can be told some seconds after it happened.
		r.moments = slices.DeleteFunc(r.moments, func(m moment) bool { return h.wall.Sub(m.at) > lookBack+lookBack/4 })
		r.risk.closeRound(s)
		now := s.moment()
		now.stalled = r.risk.stall.Stalling()
		r.moments = append(r.moments, now)
		if s.status.Health != sample.Down {
			r.lastUp = h.wall
		}
	}
	h.raiseDeaths(h.deaths.judge.Tick(h.wall))
}

func (s *server) moment() moment {
	now := moment{at: s.host.wall, usage: s.freshUsage(), machine: s.host.machine, state: Idle}
	if s.status.Health != sample.Ready {
		now.state = State(cmp.Or(s.status.Health, sample.Down))
		return now
	}
	for _, m := range s.models {
		d := modelState{Model: m.Model, shape: m.shape, gpus: m.ceiling.gpus}
		if m.Metered && m.meter.last != nil {
			d.busy = new(running(m.meter.last))
		}
		switch {
		case now.state == Busy, m.Health == sample.Down:
		case m.Health != sample.Ready:
			now.state = State(m.Health)
		case d.busy == nil:
			now.state = Up
		case *d.busy > 0 || m.meter.shown.worked || m.meter.shown.blocked:
			now.state = Busy
		}
		now.models = append(now.models, d)
	}
	return now
}

func (h *host) applyDeath(s sample.Sample) (urgent bool) {
	h.deaths.judge.Fullness = h.fullness
	return h.raiseDeaths(h.deaths.judge.Hear(s))
}

func (h *host) raiseDeaths(news []deaths.Death) (urgent bool) {
	for i, d := range news {
		// A container's count of restarts is the present one, so it holds only for its last death.
		if d.Past && slices.ContainsFunc(news[i+1:], func(later deaths.Death) bool { return later.Subject.Key == d.Subject.Key }) {
			d.Subject.Restarts = nil
		}
		h.raise(h.eventOf(d))
		urgent = urgent || !d.Past
	}
	return urgent
}

// fullness is from the last reading of a server before a time. Page cache does not count, as it is dropped first.
func (h *host) fullness(key string, before time.Time) (f deaths.Fullness) {
	r := h.deaths.byKey[key]
	if r == nil {
		return f
	}
	for _, m := range slices.Backward(r.moments) {
		if m.usage == nil || m.at.After(before) {
			continue
		}
		f.Stalled = m.stalled
		f.NearLimit = m.usage.Limit != nil && nearLimit(m.usage.Limit)
		if all := m.machine; all != nil {
			f.MachineFull = float64(all.MemoryUsed+all.SwapUsed) > nearlyFull*float64(all.MemoryTotal+all.SwapTotal)
		}
		break
	}
	return f
}

func nearLimit(l *sample.Limit) bool {
	return float64(l.Anonymous) > nearlyFull*float64(l.Bytes+l.SwapFree)
}

func (s *server) wentDown(problem string) { s.raise(WentDown, "", "is down: "+s.whyDown(problem)) }

// whyDown prefers the cause of death to what a poll could tell.
func (s *server) whyDown(problem string) string {
	d, died := s.host.deaths.judge.Ending(s.key, s.host.record(s.key).lastUp)
	if !died {
		return problem
	}
	return s.host.eventOf(d).Summary
}

func (s *server) runnerGone(m *model, seenBefore bool) {
	var seen time.Duration
	if seenBefore {
		seen = s.host.interval
	}
	s.host.deaths.judge.MissRunner(s.host.wall, s.key, m.Name, seen)
}
