package collect

import (
	"cmp"
	"path/filepath"
	"slices"

	"llmtop/internal/discover"
	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
)

// addProcessFacts adds to a server's own status what its processes show, and gives each model its reader.
func (p *poller) addProcessFacts(status sample.Status) sample.Status {
	status.Models = slices.Clone(status.Models)
	main := p.location.Main
	loadsUnnamed := status.Health == sample.Loading && len(status.Models) == 0
	if loadsUnnamed && main != nil && main.Launch.Model != "" {
		status.Models = []sample.Model{{Name: main.Launch.Model, Health: sample.Loading, File: main.Launch.File}}
	}
	readers := map[string]*reader{}
	var runnersRead []*discover.Process
	for i := range status.Models {
		m := &status.Models[i]
		runner := main
		if status.Several {
			runner = p.location.WorkerFor(*m, status.Models)
		}
		p.addContainerFacts(m, status.Several)
		if runner != nil {
			addRunnerFacts(m, runner, main)
		}
		switch {
		case m.Metered:
			readers[m.Name] = p.serverReader(*m, runner)
		case !status.Several || m.Health != sample.Ready:
		case runner == nil && p.runnerLost(*m):
			m.Health = withoutRunner(p.location)
		case slices.Contains(runnersRead, runner):
			addNote(m, sample.NoteSharedRunner, "It shares its runner with another model, whose row shows the speed.")
		default:
			reader := p.workerReader(m, runner)
			if reader != nil {
				readers[m.Name] = reader
				runnersRead = append(runnersRead, runner)
			}
		}
	}
	// A server can list a model only some time after its runner has started.
	isAlive := func(w *discover.Process) bool { return probe.Alive(w.PID) }
	if status.Several && len(status.Models) == 0 && slices.ContainsFunc(p.location.Workers, isAlive) {
		status.Health = sample.Loading
	}
	p.keepReaders(readers)
	return status
}

// addNote and dropNotes leave the slice alone, which is shared with the server's own answer.
func addNote(m *sample.Model, code sample.NoteCode, message string) {
	m.Notes = append(slices.Clip(m.Notes), sample.Note{Code: code, Message: message})
}

func dropNotes(m *sample.Model, codes ...sample.NoteCode) {
	m.Notes = slices.DeleteFunc(slices.Clone(m.Notes), func(n sample.Note) bool { return slices.Contains(codes, n.Code) })
}

func addRunnerFacts(m *sample.Model, runner, main *discover.Process) {
	m.Settings = settingsOf(runner, main)
	if runner != main {
		m.Port = cmp.Or(m.Port, runner.Launch.Port)
	}
	if runner.Launch.Managed && m.Metered {
		dropNotes(m, sample.NoteNoMetrics, sample.NoteNoSlots)
	}
	if m.File == "" || filepath.IsAbs(m.File) {
		return
	}
	if dir := probe.Dir(runner.PID); dir != "" {
		m.File = filepath.Join(dir, m.File)
	}
}

// addContainerFacts gives a model the flags of its container's command line, and remembers its file's name.
func (p *poller) addContainerFacts(m *sample.Model, several bool) {
	if c := p.location.Container; c != nil && c.Engine != nil && !several {
		m.Settings = &c.Launch.Settings
	}
	if m.File != "" && p.location.Endpoint.URL != "" {
		p.server.names.learn(m.File, m.Name)
	}
}

// settingsOf is a runner's settings, with those that only its server's environment holds.
func settingsOf(runner, main *discover.Process) *sample.Settings {
	s := runner.Launch.Settings
	if runner != main && runner.Launch.Worker {
		s.Parallel = cmp.Or(s.Parallel, main.Launch.Settings.Parallel)
		s.CacheTypeK = cmp.Or(s.CacheTypeK, main.Launch.Settings.CacheTypeK)
		s.CacheTypeV = cmp.Or(s.CacheTypeV, main.Launch.Settings.CacheTypeV)
	}
	return &s
}

// runnerLost is true only where every process is in sight, and none can be the model's runner.
func (p *poller) runnerLost(m sample.Model) bool {
	if p.location.Main == nil || m.Metered || m.Health != sample.Ready || m.File == "" {
		return false
	}
	alive := 0
	for _, pid := range p.location.PIDs {
		if _, ok := probe.ReadUse(pid); ok {
			alive++
		}
	}
	unrecognised := alive - 1 - len(p.location.Workers)
	mayRunIt := func(w *discover.Process) bool { return w.Launch.File == m.File || !filepath.IsAbs(w.Launch.File) }
	return unrecognised <= 0 && !slices.ContainsFunc(p.location.Workers, mayRunIt)
}

// withoutRunner is the health of a listed model that has no runner in the location. A server's
// answer can wait for a whole load, whose runner then started after the location was made.
func withoutRunner(s discover.Location) sample.Health {
	isNew := func(pid int) bool { return !slices.Contains(s.PIDs, pid) }
	if slices.ContainsFunc(probe.Descendants(s.Main.PID), isNew) {
		return sample.Loading
	}
	return sample.Down
}

// newlyLostRunner reports whether a listed model has no runner, and is not shown down for that yet.
func (p *poller) newlyLostRunner(status sample.Status) bool {
	return status.Several && slices.ContainsFunc(status.Models, func(m sample.Model) bool {
		known := slices.ContainsFunc(p.status.Models, func(old sample.Model) bool { return old.Name == m.Name && old.Health == sample.Down })
		return !known && p.runnerLost(m)
	})
}

// serverReader asks the server itself, when the model's process has used CPU time.
func (p *poller) serverReader(model sample.Model, runner *discover.Process) *reader {
	m := p.readers[model.Name]
	if m == nil || m.worker != nil || m.runner != runner {
		m = newReader(p, model.Name, &watched{watcher: p.watcher, client: p.client, model: model.Name})
		m.runner = runner
	}
	m.setHealth(model.Health)
	m.pids = nil
	if runner != nil {
		m.pids = p.location.PIDs
		if runner != p.location.Main {
			m.pids = []int{runner.PID}
		}
	}
	return m
}

// workerReader reads a runner directly, for a server that tells nothing of its activity.
func (p *poller) workerReader(model *sample.Model, runner *discover.Process) *reader {
	note := func(message string) *reader {
		addNote(model, sample.NoteNoRunner, message)
		return nil
	}
	switch {
	case runner == nil:
		return note("Its speed shows only in its runner process, which is out of reach: run llmtop on its host, or use ssh://HOST.")
	case runner.Launch.Meter == engines.NoMeter || runner.Launch.Port == 0:
		return note("Its runner is of a kind that shows no activity.")
	}
	m := p.readers[model.Name]
	if m == nil || m.worker != runner {
		source, err := p.sourceFor(runner)
		if err != nil {
			return note("Its runner cannot be read: " + err.Error() + ".")
		}
		m = newReader(p, model.Name, source)
		m.worker, m.runner, m.pids = runner, runner, []int{runner.PID}
	}
	m.setHealth(sample.Ready)
	model.Metered = true
	// What its server could not read of it, we can.
	dropNotes(model, sample.NoteBackendUnread)
	model.Slots = cmp.Or(model.Slots, model.Settings.Parallel)
	return m
}

func (p *poller) keepReaders(readers map[string]*reader) {
	for name, old := range p.readers {
		if readers[name] != old {
			old.stop()
		}
	}
	p.readers = readers
}
