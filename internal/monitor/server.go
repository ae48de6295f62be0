package monitor

import (
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// server is the state of one watched server.
type server struct {
	host  *host
	key   string
	found sample.Found
	// late is set for a server that appeared while llmtop was watching.
	late bool
	// status has no Health until the server was first asked.
	status sample.Status
	models []*model
	// fresh says that the server started while llmtop watched, so its models' counters count from zero.
	fresh bool
	// restarted holds from a restart until the server answers, to make it one event.
	restarted bool
	// answeredFirst is set when a restart was noticed from the server's answers, before its new process or container was found.
	answeredFirst bool
	// comingUp is set from when it appears until it has loaded, which raises the up event.
	comingUp bool

	loads      loggedLoads
	tracking   tracking
	calling    callerState
	served     servedList
	life       life
	folds      map[foldKey]*fold
	histories  map[string]*promptHistory
	usage      *sample.Usage
	usageAt    time.Duration
	cpuPercent *float64
	// working says that its processes compute, or would if other programs left them a core.
	working bool
}

// model is one loaded model of a server.
type model struct {
	sample.Model
	meter     meter
	shape     *sample.Shape
	ceiling   ceilingState
	baseline  baseline
	latencies latencies
	// lastUsed is when the model last became ready, or had its expiry moved by a request.
	lastUsed time.Time
}

func (s *server) id() string { return sample.ServerID{Host: s.host.name, Key: s.key}.String() }

func (s *server) apply(in sample.Sample) {
	switch {
	case in.Found != nil:
		s.setFound(*in.Found)
	case in.Status != nil:
		s.setStatus(*in.Status)
	case in.Usage != nil:
		s.cpuPercent, s.working = nil, false
		if s.usage != nil {
			s.cpuPercent = ratio(100*float64(in.Usage.CPU-s.usage.CPU), float64(in.Mono-s.usageAt))
			wanted := in.Usage.CPU - s.usage.CPU + max(0, in.Usage.CPUWait-s.usage.CPUWait)
			s.working = s.cpuPercent != nil && 100*wanted > workingPercent*(in.Mono-s.usageAt)
		}
		s.usage, s.usageAt = in.Usage, in.Mono
	case in.Log != nil:
		s.loads.read(in.Log)
		s.life.read(in.Log, in.Mono, s.status.Several)
		s.tracking.runners.Hear(in.Log, in.Mono)
	case in.Served != nil:
		s.readServed(in.Served)
	case in.Callers != nil:
		s.calling.read(in.Callers, in.Mono)
	case in.Mark != nil:
		s.host.totalsOf(s.key, "").sweeping = in.Mark.Running
	}
	m := s.model(in.Model)
	switch {
	case m == nil:
	case in.Asking != nil:
		m.meter.ask(in.Mono)
	case in.Activity != nil:
		m.latencies.read(in.Activity.Timings, in.Mono)
		if m.meter.read(in.Activity, in.Mono) && !s.status.Several && s.found.Instance == "" {
			s.raiseRestart()
		}
	case in.Shape != nil:
		m.shape = in.Shape
	case in.Baseline != nil:
		m.baseline.set(in.Baseline)
	}
}

func (s *server) model(name string) *model {
	for _, m := range s.models {
		onlyOneMeant := name == "" && len(s.models) == 1
		if m.Name == name || onlyOneMeant {
			return m
		}
	}
	return nil
}

func (s *server) setFound(f sample.Found) {
	if f.Instance == "" {
		f.Instance = s.found.Instance
	}
	again := s.found.Instance != "" && f.Instance != s.found.Instance
	s.found = f
	if again {
		s.restarted, s.answeredFirst = s.answeredFirst, false
		s.restart()
		s.untrack()
		s.status, s.models, s.usage, s.fresh = sample.Status{Health: sample.Loading}, nil, nil, true
	}
}

func (s *server) restart() {
	if !s.restarted {
		s.raiseRestart()
	}
	s.restarted = true
}

func (s *server) setStatus(now sample.Status) {
	was := s.status
	s.status = now
	switch {
	case now.Health == sample.Down:
		if was.Health != sample.Down && was.Health != "" {
			s.wentDown(now.Problem)
			s.answeredFirst = false
		}
		if s.usageAt <= s.host.tickAt { // this round found no process to read
			s.usage = nil
		}
		// The models stay, hidden: if only the network failed, their counters go on.
		for _, m := range s.models {
			m.meter.interrupt()
		}
		return
	case s.restarted:
	case was.Health == sample.Down, was.Health == "" && s.late:
		s.comingUp = true
	}
	takesRequests := now.Health != sample.Loading || now.Several
	if s.comingUp && takesRequests {
		s.comingUp = false
		s.raise(WentUp, "", "is up")
	}
	if now.Health == sample.Loading && len(now.Models) == 0 {
		if len(s.models) > 0 && !now.Several {
			s.answeredFirst = was.Health == sample.Down && !s.restarted
			s.restart()
		}
		s.fresh = true
	}
	s.setModels(now.Models, was.Several && now.Several)
	if now.Health == sample.Ready {
		s.fresh = false
		s.restarted = false
	}
}

// setModels updates the list of models. Loads and unloads raise events only with news set, as on a server with several.
func (s *server) setModels(listed []sample.Model, news bool) {
	next := make([]*model, 0, len(listed))
	for _, now := range listed {
		i := slices.IndexFunc(s.models, func(m *model) bool { return m.Name == now.Name })
		var m *model
		if i >= 0 {
			m = s.models[i]
			s.models = slices.Delete(s.models, i, i+1)
		} else {
			m = &model{meter: meter{totals: s.host.totalsOf(s.key, now.Name), fresh: s.fresh || news}}
			m.meter.runner = s.runnerAt(now.Port)
		}
		was := m.Model
		m.Model = now
		s.track(m)
		switch {
		case now.Health == sample.Down && was.Health != sample.Down:
			m.meter.interrupt()
			s.runnerGone(m, news || was.Health != "")
		case news:
			s.noteListed(m, was)
		}
		if now.Health != was.Health || now.Port != was.Port || !now.Expires.Equal(was.Expires) {
			m.lastUsed = s.host.wall
		}
		m.meter.slept = m.meter.slept || now.Health == sample.Sleeping
		next = append(next, m)
	}
	for _, m := range s.models {
		renamed := slices.ContainsFunc(next, func(other *model) bool { return other.meter.runner == m.meter.runner })
		if renamed {
			continue
		}
		s.tracking.runners.Unlist(m.meter.runner, s.host.now)
		wasLoaded := m.Health == sample.Ready || m.Health == sample.Sleeping
		if news && wasLoaded {
			s.noteUnloaded(m, m.Model)
		}
	}
	s.models = next
}

func (s *server) closeRound() {
	s.closeRequests(s.working)
	s.closeLife()
	for _, m := range s.models {
		s.closeCeiling(m)
		s.closeBaseline(m)
	}
}

func (s *server) raise(kind Kind, model, message string) {
	s.host.raise(Event{Kind: kind, ServerID: new(s.id()), Model: maybe.NonZero(model), Summary: message})
}
