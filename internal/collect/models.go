package collect

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"llmtop/internal/discover"
	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
)

// addProcessFacts adds to a server's own status what its processes show, and gives each model its reader.
func (p *poller) addProcessFacts(status sample.Status) sample.Status {
	status.Models = slices.Clone(status.Models)
	main := p.location.Main
	if main != nil && len(status.Models) == 0 && status.Health == sample.Loading && main.Launch.Model != "" {
		status.Models = []sample.Model{{Name: main.Launch.Model, Health: sample.Loading, File: main.Launch.File}}
	}
	readers := map[string]*reader{}
	var tied []*discover.Process
	for i := range status.Models {
		m := &status.Models[i]
		runner := main
		if status.Several {
			runner = p.location.WorkerFor(*m, status.Models)
		}
		p.addContainerFacts(m, status.Several)
		if runner != nil {
			m.Settings = settingsOf(runner, main)
			if runner != main {
				m.Port = cmp.Or(m.Port, runner.Launch.Port)
			}
			if dir := probe.Dir(runner.PID); m.File != "" && !filepath.IsAbs(m.File) && dir != "" {
				m.File = filepath.Join(dir, m.File)
			}
		}
		switch {
		case m.Metered:
			readers[m.Name] = p.serverReader(*m, runner)
		case !status.Several || m.Health != sample.Ready:
		case runner == nil && p.runnerLost(*m):
			m.Health = withoutRunner(p.location)
		case slices.Contains(tied, runner):
			m.Notes = append(slices.Clip(m.Notes), sample.Note{Code: sample.NoteSharedRunner, Message: "It shares its runner with another model, whose row shows the speed."})
		default:
			if reader := p.workerReader(m, runner); reader != nil {
				readers[m.Name], tied = reader, append(tied, runner)
			}
		}
	}
	// Ollama lists a model only some time after its runner has started.
	if status.Several && len(status.Models) == 0 && slices.ContainsFunc(p.location.Workers, func(w *discover.Process) bool { return probe.Alive(w.PID) }) {
		status.Health = sample.Loading
	}
	p.keepReaders(readers)
	return status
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
	strangers := alive - 1 - len(p.location.Workers)
	return strangers <= 0 && !slices.ContainsFunc(p.location.Workers, func(w *discover.Process) bool {
		return w.Launch.File == m.File || !strings.HasPrefix(w.Launch.File, "/")
	})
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

func (p *poller) lostRunner(status sample.Status) bool {
	return status.Several && slices.ContainsFunc(status.Models, func(m sample.Model) bool {
		known := slices.ContainsFunc(p.status.Models, func(old sample.Model) bool { return old.Name == m.Name && old.Health == sample.Down })
		return !known && p.runnerLost(m)
	})
}

// serverReader asks the server itself, when the model's process has usedCPU.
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
		model.Notes = append(slices.Clip(model.Notes), sample.Note{Code: sample.NoteNoRunner, Message: message})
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
	model.Notes = slices.DeleteFunc(slices.Clone(model.Notes), func(n sample.Note) bool { return n.Code == sample.NoteBackendUnread })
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
