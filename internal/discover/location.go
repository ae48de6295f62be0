package discover

import (
	"slices"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
)

// Location is where a server is, as of one round. It is not changed once made.
type Location struct {
	// Key names it within this host, and holds over its restarts.
	Key string
	// Name is the whole name of its row, if it has one. Otherwise Label follows its engine's name.
	Name, Label string
	// Product stands for the engine's name there, where users know the server by another.
	Product string
	// Endpoint has no URL if the server cannot be reached. Problem is set if it is down for that.
	Endpoint engines.Endpoint
	Problem  string
	// Listens is set once its process has been seen to, and Starting while it has no port that we could try.
	Listens, Starting bool
	// Main is nil where the server's process is not known to be an engine's.
	Main *Process
	// PIDs is its whole process tree, and Workers those of them that run a model.
	PIDs    []int
	Workers []*Process
	Notes   []sample.Note
	Scope
	// InnerPort is where it listens in a network of its own.
	InnerPort int
	// MayForward is set where PIDs only hold the port, and can be a proxy's.
	MayForward bool
	// Pending is set until a daemon has said whether the container exists.
	Pending bool

	// becoming is the instance of a container's first process, where that was scanned before it ran the server.
	becoming string
}

// Instance differs for each run of the server, and is empty where that is not known.
func (l Location) Instance() string {
	if l.Main != nil {
		return l.Main.Instance()
	}
	c := l.Container
	if c != nil && c.Running && !c.Visible {
		return c.Started.Format(time.RFC3339Nano)
	}
	return l.becoming
}

// Engine is known without asking where a command line tells it. Otherwise it is nil.
func (l Location) Engine() engines.Engine {
	if l.Main != nil {
		return l.Main.Engine
	}
	if l.Container != nil {
		return l.Container.Engine
	}
	return nil
}

// Ended is the location after its process has gone.
func (l Location) Ended() Location {
	return Location{
		Key: l.Key, Name: l.Name, Label: l.Label, Product: l.Product, Endpoint: l.Endpoint, Problem: "its process has ended",
		Scope: Scope{Container: l.Container, ContainerID: l.ContainerID, Unit: l.Unit, Owns: l.Owns},
	}
}

// AwaitsKey holds while a server's own key is kept back, since its socket has not been seen yet.
func (l Location) AwaitsKey() bool {
	return l.Main != nil && l.Main.keyIsOurs() && !l.Listens && l.Endpoint.Key == "" && probe.SameNetwork(l.Main.PID)
}

// SameWorkers reports whether no worker has started or ended between the two.
func (l Location) SameWorkers(other Location) bool { return slices.Equal(l.Workers, other.Workers) }

// WorkerFor finds the process that runs one of a server's models, or nil.
func (l Location) WorkerFor(m sample.Model, models []sample.Model) *Process {
	worker := l.namedWorker(m)
	if worker != nil || m.File != "" {
		return worker
	}
	// If just one model and one worker are left unmatched, they belong together.
	free, untied := slices.Clone(l.Workers), 0
	for _, other := range models {
		taken := l.namedWorker(other)
		if taken == nil {
			untied++
		}
		free = slices.DeleteFunc(free, func(p *Process) bool { return p == taken })
	}
	if untied == 1 && len(free) == 1 {
		return free[0]
	}
	return nil
}

// namedWorker tries the surest sign first, and of two workers takes the newer.
func (l Location) namedWorker(m sample.Model) *Process {
	signs := []func(engines.Launch) bool{
		func(w engines.Launch) bool { return m.Port != 0 && w.Port == m.Port },
		func(w engines.Launch) bool { return w.Model == m.Name },
		func(w engines.Launch) bool { return m.File != "" && w.File == m.File },
	}
	for _, matches := range signs {
		for _, w := range slices.Backward(l.Workers) {
			if matches(w.Launch) {
				return w
			}
		}
	}
	return nil
}
