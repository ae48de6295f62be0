package collect

import (
	"slices"

	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
)

// site is where a server is, as of one round. It is not changed once made.
type site struct {
	key string
	// name is the user's, and label tells where it is.
	name, label string
	// endpoint has no URL if the server cannot be reached, and problem then says why.
	endpoint engines.Endpoint
	problem  string
	// main is nil where the server's process is not known to be an engine's.
	main *program
	// pids is its whole process tree, and workers those of them that run a model.
	pids    []int
	workers []*program
	notes   []sample.Note
}

// program is a process of an engine.
type program struct {
	probe.Process
	engine engines.Engine
	launch engines.Launch
	// url is set once the process is known to listen there.
	url string
}

func (s site) instance() string {
	if s.main == nil {
		return ""
	}
	return s.main.Instance()
}

// ended is the site after its process has gone.
func (s site) ended() site {
	return site{key: s.key, name: s.name, label: s.label, endpoint: s.endpoint, problem: "its process has ended"}
}

func (s site) sameWorkers(other site) bool { return slices.Equal(s.workers, other.workers) }

// workerFor finds the process that runs a model, on a server with several.
func (s site) workerFor(m sample.Model, models int) *program {
	for _, w := range slices.Backward(s.workers) {
		if w.launch.Model == m.Name {
			return w
		}
	}
	for _, w := range slices.Backward(s.workers) {
		if m.File != "" && w.launch.File == m.File {
			return w
		}
	}
	if m.File == "" && models == 1 && len(s.workers) == 1 {
		return s.workers[0]
	}
	return nil
}
