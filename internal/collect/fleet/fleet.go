// Package fleet keeps track of the containers that hold servers, by their daemons' events and without polling.
package fleet

import (
	"context"
	"slices"
	"strings"
	"sync"

	"llmtop/internal/collect/logbook"
	"llmtop/internal/crash"
	"llmtop/internal/engines"
	"llmtop/internal/pause"
	"llmtop/internal/probe/containers"
	"llmtop/internal/sample"
)

// Container is one reading of a container. It is never changed: a new one takes its place.
type Container struct {
	containers.Container
	Daemon *containers.Daemon
	// Visible is set when it runs, and its processes are among ours: not in a virtual machine, or another.
	Visible bool
	// Engine is nil where no command line names a server.
	Engine engines.Engine
	Launch engines.Launch
	// Log lasts over the container's restarts.
	Log *logbook.Book
}

// Report is what a daemon said of a death in a container.
type Report struct {
	// Container has only its ID, Name and Image if it was removed before it could be read.
	Container *Container
	Account   sample.Account
	// Logged, where set, is closed once the container's Log has its last lines, or has had its time.
	Logged <-chan struct{}
}

// Options say what to track.
type Options struct {
	Hosts   func() []containers.Host
	Engines []engines.Engine
	// Named are tracked whatever they run.
	Named []string
	// Changed is called when Containers has changed, and Alarm when there are Reports. Neither may block.
	Changed, Alarm func()
}

// Fleet is the containers of all daemons. Its methods may be called from any goroutine, and never wait for a daemon.
type Fleet struct {
	Options
	ready chan struct{}

	mu      sync.Mutex
	daemons []*daemon
	tracked map[string]*Container
	wanted  map[string]bool
	reports []Report
}

// New returns a fleet that is yet to Run.
func New(o Options) *Fleet {
	return &Fleet{Options: o, ready: make(chan struct{}), tracked: map[string]*Container{}, wanted: map[string]bool{}}
}

// Run follows the daemons until ctx ends, and takes up those that start later.
func (f *Fleet) Run(ctx context.Context) {
	var all, first sync.WaitGroup
	defer all.Wait()
	for round := 0; round == 0 || pause.For(ctx, lookAgain); round++ {
		for _, host := range f.Hosts() {
			f.mu.Lock()
			if !slices.ContainsFunc(f.daemons, func(d *daemon) bool { return d.host.Address == host.Address }) {
				d := &daemon{fleet: f, host: host, wants: make(chan string, 64), tried: func() {}}
				if round == 0 {
					first.Add(1)
					d.tried = sync.OnceFunc(first.Done)
				}
				f.daemons = append(f.daemons, d)
				all.Go(func() {
					defer crash.Guard()
					d.run(ctx)
				})
			}
			f.mu.Unlock()
		}
		if round == 0 {
			all.Go(func() {
				defer crash.Guard()
				first.Wait()
				close(f.ready)
			})
		}
	}
}

// Ready is closed once each daemon has told of its containers and their past, or has failed to.
func (f *Fleet) Ready() <-chan struct{} { return f.ready }

// Containers lists those that are tracked, stopped ones too, by name.
func (f *Fleet) Containers() []*Container {
	f.mu.Lock()
	defer f.mu.Unlock()
	list := make([]*Container, 0, len(f.tracked))
	for _, c := range f.tracked {
		list = append(list, c)
	}
	slices.SortFunc(list, func(a, b *Container) int { return strings.Compare(a.Name+a.ID, b.Name+b.ID) })
	return list
}

// Want asks for a container to be tracked, since a server's process was seen in it.
func (f *Fleet) Want(id string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.wanted[id] {
		return
	}
	f.wanted[id] = true
	for _, d := range f.daemons {
		select {
		case d.wants <- id:
		default: // a daemon that is away reads all that are wanted when it is back
		}
	}
}

// Reports returns those that were not taken yet.
func (f *Fleet) Reports() []Report {
	f.mu.Lock()
	defer f.mu.Unlock()
	reports := f.reports
	f.reports = nil
	for i, r := range reports {
		if newer := f.tracked[r.Container.ID]; newer != nil && r.Container.Engine == nil {
			reports[i].Container = newer
		}
	}
	return reports
}

// Problems names what is wrong with each daemon that cannot be read, and counts those that can.
func (f *Fleet) Problems() (problems []string, working int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, d := range f.daemons {
		if d.problem != "" {
			problems = append(problems, d.problem)
		} else if d.synced {
			working++
		}
	}
	return problems, working
}

func (f *Fleet) report(r Report) {
	f.mu.Lock()
	f.reports = append(f.reports[max(0, len(f.reports)-1024):], r)
	f.mu.Unlock()
	f.Alarm()
}

func (f *Fleet) get(id string) *Container {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.tracked[id]
}

// put forgets a container where c is nil.
func (f *Fleet) put(id string, c *Container) {
	f.mu.Lock()
	if f.tracked[id] = c; c == nil {
		delete(f.tracked, id)
		delete(f.wanted, id)
	}
	f.mu.Unlock()
	f.Changed()
}

func (f *Fleet) asked(id, name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.wanted[id] || slices.ContainsFunc(f.Named, func(named string) bool { return Is(named, id, name) })
}

// Is reports whether a user's word for a container is its name, or the start of its id.
func Is(named, id, name string) bool {
	return named == name || len(named) >= 12 && strings.HasPrefix(id, named)
}
