package discover

import (
	"slices"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
)

// site is where a server is, as of one round. It is not changed once made.
type Location struct {
	Key string
	// name is the user's, and label tells where it is.
	Name, Label string
	// endpoint has no URL if the server cannot be reached, and problem then says why.
	Endpoint engines.Endpoint
	Problem  string
	// listens is set once its process has been seen to.
	Listens bool
	// main is nil where the server's process is not known to be an engine's.
	Main *Process
	// becoming is the instance of a container's first process, which was scanned before it became the server.
	becoming string
	// pids is its whole process tree, and workers those of them that run a model.
	PIDs    []int
	Workers []*Process
	Notes   []sample.Note
	Scope
	// innerPort is where it listens in a container's own network.
	InnerPort int
	// mayForward is set where pids only hold the port, and can be a proxy's.
	MayForward bool
	// pending is set until a daemon has said whether the container exists.
	Pending bool
}

// program is a process of an engine.
type Process struct {
	probe.Process
	Engine engines.Engine
	Launch engines.Launch
	// url is set once it is certain, and listens once a socket has shown it.
	url     string
	listens bool
	// began is when it started, and noticed when it was first seen in a container with no name.
	Began, noticed time.Time
}

func (s Location) Instance() string {
	if s.Main != nil {
		return s.Main.Instance()
	}
	if c := s.Container; c != nil && c.Running && !c.Visible {
		return c.Started.Format(time.RFC3339Nano)
	}
	return s.becoming
}

// A process gets this long to open its port before it is shown without one.
const openingTime = 8 * time.Second

// awaitsPort holds for a server on our network that is about to listen, and will then go by its port.
func (s Location) awaitsPort() bool {
	return s.Endpoint.URL == "" && probe.SameNetwork(s.Main.PID) && time.Since(probe.Began(s.Main.PID)) < openingTime
}

// engine is known without asking where a command line tells it.
func (s Location) Engine() engines.Engine {
	if s.Main != nil {
		return s.Main.Engine
	}
	if s.Container != nil {
		return s.Container.Engine
	}
	return nil
}

// ended is the site after its process has gone.
func (s Location) Ended() Location {
	return Location{
		Key: s.Key, Name: s.Name, Label: s.Label, Endpoint: s.Endpoint, Problem: "its process has ended",
		Scope: Scope{Container: s.Container, ContainerID: s.ContainerID, Unit: s.Unit, Owns: s.Owns},
	}
}

func (s Location) SameWorkers(other Location) bool { return slices.Equal(s.Workers, other.Workers) }

// workerFor finds the process that runs a model, on a server with several.
func (s Location) WorkerFor(m sample.Model, models []sample.Model) *Process {
	if w := s.namedWorker(m); w != nil || m.File != "" {
		return w
	}
	// The last model and the last worker belong together.
	free, untied := slices.Clone(s.Workers), 0
	for _, other := range models {
		w := s.namedWorker(other)
		if free = slices.DeleteFunc(free, func(p *Process) bool { return p == w }); w == nil {
			untied++
		}
	}
	if untied == 1 && len(free) == 1 {
		return free[0]
	}
	return nil
}

func (s Location) namedWorker(m sample.Model) *Process {
	for _, w := range slices.Backward(s.Workers) {
		if w.Launch.Model == m.Name {
			return w
		}
	}
	for _, w := range slices.Backward(s.Workers) {
		if m.File != "" && w.Launch.File == m.File {
			return w
		}
	}
	return nil
}
