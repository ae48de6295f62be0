package monitor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/deaths"
	"llmtop/internal/sample"
)

// nameOf is shorter than a row's name where a container's says it all.
func nameOf(row string, s sample.Subject) string {
	if s.Container != "" && strings.HasPrefix(row, s.Container+" (") {
		return s.Container
	}
	if row == "" && s.Container != "" && s.Engine != "" && !strings.Contains(s.Container, s.Engine) {
		return s.Engine + " in container " + s.Container
	}
	return cmp.Or(row, s.Container, s.Unit, s.Engine, "a server")
}

func kindOf(cause deaths.Cause) Kind {
	switch {
	case cause.IsOOM():
		return OOMKill
	case cause == deaths.GPUMemory:
		return GPUOOM
	case cause == "":
		return WentDown
	}
	return Crash
}

// eventOf makes a death's event, with what was seen of the server before it died.
func (h *host) eventOf(d deaths.Death) Event {
	r := cmp.Or(h.deaths.byKey[d.Subject.Key], &record{})
	row := r.name
	if srv := h.server(d.Subject.Key); srv != nil {
		row = srv.found.Name
	}
	p := r.postMortem(&d)
	e := Event{
		ID: d.ID, Time: d.At, Kind: kindOf(d.Cause), Model: maybe.NonZero(d.Subject.Model), Evidence: d.Evidence, PostMortem: p,
		Summary: d.Summary(p.ContextTokens), AdviceSteps: deaths.Advise(h.setupOf(d, p.ContextTokens)),
	}
	if e.Kind == Crash && !d.Unlisted {
		e.Summary += lastError(p.LogTail)
	}
	name, separator := nameOf(row, d.Subject), ": "
	if d.Unlisted {
		name, separator = cmp.Or(row, name), " "
	}
	e.Server, e.Message = new(cmp.Or(row, name)), name+separator+e.Summary
	if d.Subject.Key != "" {
		e.ServerID = new(sample.ServerID{Host: h.name, Key: d.Subject.Key}.String())
	}
	if d.Was != nil {
		e.Was = new(kindOf(*d.Was))
	}
	if !d.Certain {
		e.Confidence = Likely
	}
	return e
}

// setupOf is what the advice after a death is drawn from.
func (h *host) setupOf(d deaths.Death, context *int64) deaths.Setup {
	return deaths.Setup{
		Cause: d.Cause, Subject: d.Subject, Limit: d.Limit, Context: context,
		AnonymousBytes: d.AnonymousBytes, UnitStopped: d.UnitStopped, Forecast: h.forecastAfter(d, context),
	}
}

// postMortem also fills in the model of d's subject, and whether it was loading.
func (r *record) postMortem(d *deaths.Death) *PostMortem {
	s := &d.Subject
	p := &PostMortem{
		Past: d.Past, Cause: cmp.Or(d.Cause, deaths.Unknown), Victim: d.Victim(), Role: d.Role, UnitStopped: d.UnitStopped,
		Process: maybe.NonZero(d.Process), PID: maybe.NonZero(d.PID), ExitCode: maybe.NonZero(d.ExitCode),
		Container: maybe.NonZero(s.Container), Unit: maybe.NonZero(s.Unit), Restarts: s.Restarts,
		KernelLines: d.KillerLines, Memory: []MemoryPoint{}, Flags: []string{}, LogTail: []string{},
	}
	if d.Limit != nil {
		p.LimitBytes = maybe.NonZero(d.Limit.Bytes)
	}
	if d.Earliest.IsZero() {
		pickLoad(d.At, r.lastIdle(d.At), s)
		r.recall(d.At, s, p)
	} else {
		p.Earliest, s.Loading = new(stamp(d.Earliest)), false
	}
	if s.Loading {
		p.State = new(Loading)
	}
	if s.Settings != nil {
		p.Flags = append(p.Flags, s.Settings.Flags...)
		context := s.Settings.Context
		if context != nil && *context > 0 {
			p.ContextTokens = context
		}
	}
	return p
}

// lastError is the first of the errors that a log ends with; those after it only pass it on.
func lastError(tail []string) string {
	found := ""
	for _, line := range slices.Backward(tail[max(0, len(tail)-8):]) {
		if strings.Contains(line, "error") || strings.Contains(line, "failed") || strings.Contains(line, "ASSERT") {
			found = ": " + line
		} else if found != "" {
			break
		}
	}
	return found
}

// lastIdle is when a server was last seen idle before a time; zero if it was not.
func (r *record) lastIdle(before time.Time) time.Time {
	for _, m := range slices.Backward(r.moments) {
		if m.state == Idle && m.at.Before(before) {
			return m.at
		}
	}
	return time.Time{}
}

// pickLoad takes from the log which model a death was about.
func pickLoad(at, lastIdle time.Time, d *sample.Subject) {
	loads := slices.DeleteFunc(slices.Clone(d.Loads), func(l sample.Load) bool { return l.Began.After(at) })
	if len(loads) == 0 {
		return
	}
	last := loads[len(loads)-1]
	// An idle worker is ended to make room for a new one, so it is the new one that counts.
	d.Loading = last.Done.IsZero() || last.Done.After(at)
	// The line on a load's end can be lost. A state can be a round old, and a line's time a second early.
	const slack = 3 * time.Second
	if !last.Worker && lastIdle.Sub(last.Began) > slack {
		d.Loading = false
	}
	if d.Loading && last.Worker {
		d.Model, d.Settings, d.Shape = last.Model, last.Settings, last.Shape
		return
	}
	alone := !slices.ContainsFunc(loads, func(l sample.Load) bool { return l.Model != last.Model })
	onlyModel := alone && d.Model == ""
	for _, l := range loads {
		sameModel := l.Model != "" && l.Model == d.Model
		ofVictim := onlyModel || sameModel
		if l.Worker && ofVictim {
			d.Settings = l.Settings
		}
	}
	if onlyModel {
		d.Model = last.Model
	}
}

// recall adds what was seen in the minute before a death.
func (r *record) recall(at time.Time, d *sample.Subject, p *PostMortem) {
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
	onlyModel := d.Model == "" && len(last.models) == 1
	for _, m := range last.models {
		// A runner names its model only by its file, which can be named after a hash.
		itsRunner := m.Settings != nil && d.Settings != nil && len(m.Settings.Flags) > 0 && slices.Equal(m.Settings.Flags, d.Settings.Flags)
		if onlyModel || itsRunner || m.Name == d.Model {
			d.Model, d.Settings = m.Name, cmp.Or(d.Settings, m.Settings)
			// The files beside the model were easier to reach while it ran.
			if d.Shape == nil || maybe.Value(m.shape).Beside != nil {
				d.Shape = m.shape
			}
			p.ContextTokens, p.SlotsBusy, p.SlotsTotal = m.Context, m.busy, m.Slots
		}
	}
}
