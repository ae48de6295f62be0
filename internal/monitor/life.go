package monitor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"llmtop/internal/sample"
	"llmtop/internal/text/format"
)

// This file raises the events of loads, unloads and restarts. By default servers log no causes,
// so those are inferred at a round's end, from the list of models before and after.

const (
	// A model's expiry is told to the second, and by another machine's clock.
	expiryError = 2 * time.Second
	// An unloaded model waits at most this long for the load that explains it.
	longestLoad = 5 * time.Minute
	// On a busy machine, this long can pass between an unload and any sign of the load that it made room for.
	longestPause = 5 * time.Second
	// mostMoves bounds the loads and unloads that wait to be told of.
	mostMoves = 64
)

// life is what a server keeps of its loads and restarts until their events are raised.
type life struct {
	arrivals   []*arrival
	departures []*departure
	timed      []timedLoad
	// cacheClears counts the times that a server with one model lost its KV cache: by a restart, a load or a sleep.
	cacheClears int64

	// known is its status as of the last round in which it was ready.
	known sample.Status
	// restart is the event of one whose changes are not known yet.
	restart *Event
}

// arrival is a model that has become ready.
type arrival struct {
	model *model
	at    time.Duration
	// replaces is the same model as it was loaded before, where this is a reload.
	replaces *sample.Model
}

// departure is a model that is no longer loaded as it was.
type departure struct {
	sample.Model
	at time.Duration
	// A runner that died between diedFrom and diedTo is the reason, as Ollama goes on listing its model.
	diedFrom, diedTo time.Time
	// expired is set if its keep-alive time was up. Ollama does not extend that during a request, so it proves nothing if busy is set.
	expired, busy bool
}

// timedLoad is a load that the log told of. took is zero until its end.
type timedLoad struct {
	port        int
	began, took time.Duration
}

func (l *life) read(log *sample.Log, now time.Duration, several bool) {
	if log.Old {
		return
	}
	for _, fact := range log.Facts {
		at := now - time.Duration(fact.AgoMs)*time.Millisecond
		last := len(l.timed) - 1
		switch {
		case fact.Kind == sample.LogLoading && !several:
			l.cacheClears++
		case fact.Kind == sample.LogLoading:
			l.timed = appendBounded(l.timed, timedLoad{port: fact.Port, began: at})
		case fact.Kind != sample.LogLoaded || last < 0 || l.timed[last].took > 0:
		case fact.Ms > 0:
			l.timed[last].took = time.Duration(min(fact.Ms, 1e9) * float64(time.Millisecond))
		case !fact.Vague:
			l.timed[last].took = at - l.timed[last].began
		}
	}
}

func appendBounded[T any](list []T, item T) []T {
	return append(list[max(0, len(list)+1-mostMoves):], item)
}

// noteListed compares a model with how it was listed before, on a server with several.
func (s *server) noteListed(m *model, was sample.Model) {
	if m.Health != sample.Ready {
		return
	}
	if was.Health == sample.Ready || was.Health == sample.Sleeping {
		otherRunner := was.Port != 0 && m.Port != 0 && was.Port != m.Port
		// Only Ollama reloads a model for a request, and it can do so between two rounds.
		otherContext := s.habits().LoadsOnDemand && differ(was.Context, m.Context)
		justLoaded := slices.ContainsFunc(s.life.arrivals, func(a *arrival) bool { return a.model == m })
		reloaded := otherRunner || otherContext
		if !reloaded || justLoaded {
			return
		}
		s.noteUnloaded(m, was)
	}
	s.life.arrivals = appendBounded(s.life.arrivals, &arrival{model: m, at: s.host.now})
}

func (s *server) noteUnloaded(m *model, was sample.Model) {
	expired := !was.Expires.IsZero() && was.Expires.Before(s.host.wall.Add(expiryError))
	busy := m.meter.running() > 0 || m.meter.shown.worked
	quietFor := max(s.host.wall.Sub(m.lastUsed), 2*s.host.interval, longestPause)
	s.life.departures = appendBounded(s.life.departures, &departure{
		Model: was, at: s.host.now, diedFrom: s.host.wall.Add(-quietFor), diedTo: s.host.wall, expired: expired, busy: busy,
	})
}

// closeLife raises the events whose causes are known by now.
func (s *server) closeLife() {
	l := &s.life
	l.departures = slices.DeleteFunc(l.departures, s.raiseUnload)
	l.arrivals = slices.DeleteFunc(l.arrivals, s.raiseLoad)
	showsModels := len(s.status.Models) > 0 || s.status.Several
	switch {
	case s.status.Health == sample.Ready && showsModels:
		if l.restart != nil {
			s.completeRestart(restartChanges(l.known, s.status))
		}
		l.known = s.status
	case s.status.Health == sample.Down && l.restart != nil && l.restart.ID == "":
		s.completeRestart(nil)
	case s.status.Health == sample.Sleeping:
		l.cacheClears++
	}
}

// raiseUnload reports whether it has raised the event. It waits while a load may still explain the unload.
func (s *server) raiseUnload(d *departure) (told bool) {
	waited := s.host.now - d.at
	loadComing := s.tracking.runners.Loading() || s.calling.last.Waited > 0 || len(s.life.arrivals) > 0
	next := s.successorOf(d)
	died, verdictPending := s.host.deaths.judge.LostRunner(s.key, d.Name, d.diedFrom, d.diedTo)
	var why string
	switch {
	case died:
		why = "its runner died"
	case verdictPending:
		return false
	case d.expired && !d.busy:
		why = "its keep-alive time expired"
	case next != nil && next.model.Name == d.Name:
		next.replaces = &d.Model
		why = "reloaded, " + cmp.Or(strings.Join(modelChanges(d.Model, next.model.Model), ", "), "with no change that can be seen")
	case next != nil:
		why = "evicted for " + next.model.Name
	case !s.habits().LoadsOnDemand:
	case waited < max(2*s.host.interval, longestPause), loadComing && waited < longestLoad:
		return false
	case d.expired:
		why = "its keep-alive time expired"
	default:
		why = "stopped on request, or after a request with a short keep_alive"
	}
	message := "unloaded " + d.Name
	if why != "" {
		message += ": " + why
	}
	s.raiseFolded(foldKey{kind: ModelUnloaded, model: d.Name, cause: why}, 1, Event{Summary: message})
	return true
}

// successorOf is the load that took a model's place, or nil.
func (s *server) successorOf(d *departure) *arrival {
	arrivals := s.life.arrivals
	if i := slices.IndexFunc(arrivals, func(a *arrival) bool { return a.model.Name == d.Name }); i >= 0 {
		return arrivals[i]
	}
	if len(arrivals) > 0 {
		return arrivals[0]
	}
	// Servers other than Ollama list a model while it loads.
	if i := slices.IndexFunc(s.models, func(m *model) bool { return m.Health == sample.Loading }); i >= 0 {
		return &arrival{model: s.models[i]}
	}
	return nil
}

// raiseLoad reports whether it has raised the event. It waits until the log shows that the load has ended.
func (s *server) raiseLoad(a *arrival) (told bool) {
	port := cmp.Or(a.model.meter.runner.Port, a.model.Port)
	i := slices.IndexFunc(s.life.timed, func(t timedLoad) bool { return t.port == port })
	stillLoading := i >= 0 && s.life.timed[i].took == 0 && s.tracking.runners.Loading()
	if stillLoading && s.host.now-a.at < longestLoad && slices.Contains(s.models, a.model) {
		return false
	}
	message, changed := "loaded "+a.model.Name, ""
	if a.replaces != nil {
		message = "re" + message
		changed = strings.Join(modelChanges(*a.replaces, a.model.Model), ", ")
	}
	if i >= 0 {
		if took := s.life.timed[i].took; took > 0 {
			message += " in " + format.Millis(1000*took.Seconds())
		}
		s.life.timed = slices.Delete(s.life.timed, i, i+1)
	}
	if changed != "" {
		message += ": " + changed
	}
	s.raiseFolded(foldKey{kind: ModelLoaded, model: a.model.Name, cause: changed}, 1, Event{Summary: message})
	return true
}

// raiseRestart raises a first restart at once, and adds what changed when the server answers.
// A further restart waits for that answer, as it counts as a repeat only if it has the same changes.
func (s *server) raiseRestart() {
	s.completeRestart(nil) // the last one never answered
	e := Event{Kind: Restart, Time: s.host.wall, ServerID: new(s.id()), Summary: "restarted"}
	if !s.raisedLately(Restart) {
		e.ID = s.host.raise(e)
	}
	s.life.restart = &e
	s.life.cacheClears++
}

// completeRestart completes the restart that waits for its changes, if one does.
func (s *server) completeRestart(changed []string) {
	e := s.life.restart
	if e == nil {
		return
	}
	s.life.restart = nil
	key := foldKey{kind: Restart, cause: strings.Join(changed, ", ")}
	if key.cause != "" {
		e.Summary += ": " + key.cause
	}
	if e.ID == "" {
		s.raiseFolded(key, 1, *e)
		return
	}
	f := s.foldOf(key)
	f.id, f.first, f.count = e.ID, e.Time, 1
	if key.cause != "" {
		s.host.raiseAgain(*e)
	}
}

func differ(a, b *int64) bool { return a != nil && b != nil && *a != *b }
