package collect

import (
	"slices"
	"time"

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
	// listens is set once its process has been seen to.
	listens bool
	// main is nil where the server's process is not known to be an engine's.
	main *program
	// becoming is the instance of a container's first process, which was scanned before it became the server.
	becoming string
	// pids is its whole process tree, and workers those of them that run a model.
	pids    []int
	workers []*program
	notes   []sample.Note
	home
	// innerPort is where it listens in a container's own network.
	innerPort int
	// mayForward is set where pids only hold the port, and can be a proxy's.
	mayForward bool
	// pending is set until a daemon has said whether the container exists.
	pending bool
}

// program is a process of an engine.
type program struct {
	probe.Process
	engine engines.Engine
	launch engines.Launch
	// url is set once it is certain, and listens once a socket has shown it.
	url     string
	listens bool
	// began is when it started, and noticed when it was first seen in a container with no name.
	began, noticed time.Time
}

func (s site) instance() string {
	if s.main != nil {
		return s.main.Instance()
	}
	if c := s.container; c != nil && c.Running && !c.Visible {
		return c.Started.Format(time.RFC3339Nano)
	}
	return s.becoming
}

// A process gets this long to open its port before it is shown without one.
const openingTime = 8 * time.Second

// awaitsPort holds for a server on our network that is about to listen, and will then go by its port.
func (s site) awaitsPort() bool {
	return s.endpoint.URL == "" && probe.SameNetwork(s.main.PID) && time.Since(probe.Began(s.main.PID)) < openingTime
}

// engine is known without asking where a command line tells it.
func (s site) engine() engines.Engine {
	if s.main != nil {
		return s.main.engine
	}
	if s.container != nil {
		return s.container.Engine
	}
	return nil
}

// ended is the site after its process has gone.
func (s site) ended() site {
	return site{
		key: s.key, name: s.name, label: s.label, endpoint: s.endpoint, problem: "its process has ended",
		home: home{container: s.container, containerID: s.containerID, unit: s.unit, owns: s.owns},
	}
}

func (s site) sameWorkers(other site) bool { return slices.Equal(s.workers, other.workers) }

// workerFor finds the process that runs a model, on a server with several.
func (s site) workerFor(m sample.Model, models []sample.Model) *program {
	if w := s.namedWorker(m); w != nil || m.File != "" {
		return w
	}
	// The last model and the last worker belong together.
	free, untied := slices.Clone(s.workers), 0
	for _, other := range models {
		w := s.namedWorker(other)
		if free = slices.DeleteFunc(free, func(p *program) bool { return p == w }); w == nil {
			untied++
		}
	}
	if untied == 1 && len(free) == 1 {
		return free[0]
	}
	return nil
}

func (s site) namedWorker(m sample.Model) *program {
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
	return nil
}
