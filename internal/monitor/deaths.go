package monitor

import (
	"cmp"
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/inquest"
	"llmtop/internal/sample"
)

const (
	// A post-mortem looks back this far, and at this many lines of the log.
	lookBack  = time.Minute
	tailLines = 20
	// The witnesses of a runner's end get this long to come forward.
	witnessTime = 2 * time.Second
	// Ollama lists a model this long after its last use, runner or not.
	keepAlive = 5 * time.Minute
)

// records is what a host remembers of kills, and of memory on its way to one.
type records struct {
	// records outlive their servers, since a kill can be told after a row has gone.
	records map[string]*record
}

type record struct {
	inquest inquest.Inquest
	name    string
	moments []moment
	// lost are the runners that went without a word.
	lost []loss
	risk risk
	// ending is why the server last died, at ended; empty once it is back.
	ending string
	ended  time.Time
}

// loss is the event of a runner that is missed, and how long before that it can have ended.
type loss struct {
	Event
	earlier time.Duration
}

// moment is what a server was doing at the end of a round.
type moment struct {
	at     time.Time
	usage  *sample.Usage
	state  State
	models []doing
}

type doing struct {
	sample.Model
	busy *int64
}

func (h *host) record(key string) *record {
	if h.deaths.records == nil {
		h.deaths.records = map[string]*record{}
	}
	if h.deaths.records[key] == nil {
		h.deaths.records[key] = &record{}
	}
	return h.deaths.records[key]
}

// restartDeaths keeps only what a new collector will tell again.
func (h *host) restartDeaths() {
	for _, r := range h.deaths.records {
		r.inquest.Reopen()
		r.moments, r.lost, r.risk, r.ending = nil, nil, risk{}, ""
	}
}

func (h *host) closeDeaths() {
	for key, r := range h.deaths.records {
		if n := len(r.moments); n > 0 && h.wall.Sub(r.moments[n-1].at) > 2*lookBack {
			r.moments, r.risk = nil, risk{}
		}
		if r.moments == nil && r.inquest.Empty() && h.server(key) == nil {
			delete(h.deaths.records, key)
		}
	}
	for _, s := range h.servers {
		r := h.record(s.key)
		r.name = s.found.Name
		old := slices.IndexFunc(r.moments, func(m moment) bool { return h.wall.Sub(m.at) < lookBack+witnessTime })
		if old < 0 {
			old = len(r.moments)
		}
		r.moments = append(slices.Delete(r.moments, 0, old), s.moment())
		if s.status.Health != sample.Down && h.wall.Sub(r.ended) > witnessTime {
			r.ending = ""
		}
		r.lost = slices.DeleteFunc(r.lost, func(l loss) bool {
			due := h.wall.Sub(l.Time) >= witnessTime
			if due && !r.inquest.Explains(l.Time, l.earlier) {
				h.raise(l.Event)
			}
			return due
		})
		r.risk.closeRound(s)
	}
}

func (s *server) moment() moment {
	now := moment{at: s.host.wall, usage: s.freshUsage(), state: Idle}
	if s.status.Health != sample.Ready {
		now.state = State(cmp.Or(s.status.Health, sample.Down))
		return now
	}
	for _, m := range s.models {
		d := doing{Model: m.Model}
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
	// Servers that were never watched are told apart by what they ran in. No key has a line break.
	r := h.record(cmp.Or(s.Server, s.Death.Container+"\n"+s.Death.Unit))
	if srv := h.server(s.Server); srv != nil {
		r.name = srv.found.Name
	}
	cases := r.inquest.Hear(s.Death)
	for i, c := range cases {
		e := r.tell(c, *s.Death)
		if i < len(cases)-1 && s.Death.Past { // the count is today's
			e.PostMortem.Restarts = nil
		}
		if s.Server != "" {
			e.ServerID = new(h.name + "/" + s.Server)
		}
		h.raise(e)
		urgent = !s.Death.Past
	}
	return urgent
}

func (s *server) wentDown(problem string) { s.raise(WentDown, "", "is down: "+s.whyDown(problem)) }

// whyDown prefers the cause of death to what a poll could tell.
func (s *server) whyDown(problem string) string { return cmp.Or(s.host.record(s.key).ending, problem) }

// runnerGone waits to see whether a witness knows better.
func (s *server) runnerGone(m *model, seenBefore bool) {
	l := loss{earlier: keepAlive, Event: Event{
		Time: s.host.wall, Kind: Crash, ServerID: new(s.id()), Model: maybe.NonZero(m.Name),
		Message: s.found.Name + " lost the runner of " + m.Name + ", which it still lists",
	}}
	if seenBefore {
		l.earlier = s.host.interval
	}
	r := s.host.record(s.key)
	r.lost = append(r.lost, l)
}
