package monitor

import (
	"cmp"
	"slices"
	"strings"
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

// deaths is what a host remembers of kills, and of memory on its way to one.
type deaths struct {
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

// nameIn is shorter than a row's name where a container's says it all.
func (r *record) nameIn(d sample.Death) string {
	if d.Container != "" && strings.HasPrefix(r.name, d.Container+" (") {
		return d.Container
	}
	if r.name == "" && d.Container != "" && d.Engine != "" && !strings.Contains(d.Container, d.Engine) {
		return d.Engine + " in container " + d.Container
	}
	return cmp.Or(r.name, d.Container, d.Unit, d.Engine, "a server")
}

func (r *record) tell(c *inquest.Case, d sample.Death) Event {
	p := &PostMortem{Restarts: d.Restarts, Memory: []MemoryPoint{}, Flags: []string{}, LogTail: []string{}}
	if earliest, vague := c.Earliest(); vague {
		p.Earliest, d.Loading = new(stamp(earliest)), false
	} else {
		pickLoad(c.At(), &d)
		r.recall(c.At(), &d, p)
	}
	if d.Loading {
		p.State = new(Loading)
	}
	if d.Settings != nil {
		p.Flags = append(p.Flags, d.Settings.Flags...)
		if context := d.Settings.Context; context != nil && *context > 0 {
			p.ContextTokens = context
		}
	}
	report := c.Report(&d, p.ContextTokens)
	if c.Cause() == inquest.Crash {
		report.Message += lastError(p.LogTail)
	}
	if report.Fatal && !d.Past {
		r.ending, r.ended = report.Message, d.At
	}
	p.Victim, p.KernelLines = report.Victim, report.KillerLines
	if report.LimitBytes > 0 {
		p.LimitBytes = &report.LimitBytes
	}
	e := Event{
		Time: c.At(), Kind: map[inquest.Cause]Kind{inquest.Memory: OOMKill, inquest.GPUMemory: GPUOOM, inquest.Crash: Crash}[c.Cause()],
		Model: maybe.NonZero(d.Model), Evidence: report.Evidence, Advice: maybe.NonZero(report.Advice), PostMortem: p,
		Message: r.nameIn(d) + ": " + report.Message,
	}
	if !c.Certain() {
		e.Confidence = Likely
	}
	return e
}

// lastError is the first of the errors that a log ends with; those after it only pass it on.
func lastError(tail []string) string {
	found := ""
	for _, line := range slices.Backward(tail[max(0, len(tail)-8):]) {
		if strings.Contains(line, "error") || strings.Contains(line, "failed") || strings.Contains(line, "GGML_ASSERT") {
			found = ": " + line
		} else if found != "" {
			break
		}
	}
	return found
}

// pickLoad takes from the log which model a death was about.
func pickLoad(at time.Time, d *sample.Death) {
	loads := slices.DeleteFunc(slices.Clone(d.Loads), func(l sample.Load) bool { return l.Began.After(at) })
	if len(loads) == 0 {
		return
	}
	last := loads[len(loads)-1]
	// An idle worker is ended to make room for a new one, so it is the new one that counts.
	if d.Loading = last.Done.IsZero() || last.Done.After(at); d.Loading && last.Worker {
		d.Model, d.Settings = last.Model, last.Settings
		return
	}
	alone := !slices.ContainsFunc(loads, func(l sample.Load) bool { return l.Model != last.Model })
	for _, l := range loads {
		if l.Worker && (l.Model == d.Model && l.Model != "" || d.Model == "" && alone) {
			d.Settings = l.Settings
		}
	}
	if alone && d.Model == "" {
		d.Model = last.Model
	}
}

// recall adds what was seen in the minute before a death.
func (r *record) recall(at time.Time, d *sample.Death, p *PostMortem) {
	for _, line := range d.Log {
		if line.At.Sub(at) < time.Second {
			p.LogTail = append(p.LogTail, line.Text)
		}
	}
	p.LogTail = p.LogTail[max(0, len(p.LogTail)-tailLines):]
	var last moment
	for _, m := range r.moments {
		if m.at.After(at) || at.Sub(m.at) > lookBack {
			continue
		}
		if m.usage != nil {
			p.Memory = append(p.Memory, MemoryPoint{stamp(m.at), m.usage.Memory, m.usage.Anonymous})
		}
		if m.state != Down {
			last = m
		}
	}
	if last.state == "" || d.Loading {
		return
	}
	p.State = &last.state
	for _, m := range last.models {
		if m.Name == d.Model || d.Model == "" && len(last.models) == 1 {
			d.Model, d.Settings = m.Name, cmp.Or(d.Settings, m.Settings)
			p.ContextTokens, p.SlotsBusy, p.SlotsTotal = m.Context, m.busy, m.Slots
		}
	}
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
