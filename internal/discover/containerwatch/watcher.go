// Package containerwatch keeps track of the containers that hold servers, by their daemons' events and without polling.
package containerwatch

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

// Watcher is the containers of all daemons. Its methods may be called from any goroutine, and never wait for a daemon.
type Watcher struct {
	Options
	ready chan struct{}

	mu      sync.Mutex
	daemons []*daemon
	tracked map[string]*Container
	wanted  map[string]bool
	reports []Report
	// ending is closed once Run is told to stop.
	ending <-chan struct{}
}

// New returns a watcher that is yet to Run.
func New(o Options) *Watcher {
	return &Watcher{Options: o, ready: make(chan struct{}), tracked: map[string]*Container{}, wanted: map[string]bool{}}
}

// Run follows the daemons until ctx ends, and takes up those that start later.
func (w *Watcher) Run(ctx context.Context) {
	w.mu.Lock()
	w.ending = ctx.Done()
	w.mu.Unlock()
	var all, first crash.Group
	defer all.Wait()
	for round := 0; round == 0 || pause.For(ctx, lookAgain); round++ {
		for _, host := range w.Hosts() {
			w.mu.Lock()
			if !slices.ContainsFunc(w.daemons, func(d *daemon) bool { return d.host.Address == host.Address }) {
				d := &daemon{watcher: w, host: host, wants: make(chan string, 64), tried: func() {}}
				if round == 0 {
					first.Add(1)
					d.tried = sync.OnceFunc(first.Done)
				}
				w.daemons = append(w.daemons, d)
				all.Go(func() {
					d.run(ctx)
				})
			}
			w.mu.Unlock()
		}
		if round == 0 {
			all.Go(func() {
				first.Wait()
				close(w.ready)
			})
		}
	}
}

// Ready is closed once each daemon has told of its containers and their past, or has failed to.
func (w *Watcher) Ready() <-chan struct{} { return w.ready }

// Ending reports whether Run has been told to stop, after which a daemon's problem can be only that.
func (w *Watcher) Ending() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	select {
	case <-w.ending:
		return true
	default:
		return false
	}
}

// Containers lists those that are tracked, stopped ones too, by name.
func (w *Watcher) Containers() []*Container {
	w.mu.Lock()
	defer w.mu.Unlock()
	list := make([]*Container, 0, len(w.tracked))
	for _, c := range w.tracked {
		list = append(list, c)
	}
	slices.SortFunc(list, func(a, b *Container) int { return strings.Compare(a.Name+a.ID, b.Name+b.ID) })
	return list
}

// Want asks for a container to be tracked, since a server's process was seen in it.
func (w *Watcher) Want(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.wanted[id] {
		return
	}
	w.wanted[id] = true
	for _, d := range w.daemons {
		select {
		case d.wants <- id:
		default: // a daemon that is away reads all that are wanted when it is back
		}
	}
}

// Reports returns those that were not taken yet.
func (w *Watcher) Reports() []Report {
	w.mu.Lock()
	defer w.mu.Unlock()
	reports := w.reports
	w.reports = nil
	for i, r := range reports {
		newer := w.tracked[r.Container.ID]
		if newer != nil && r.Container.Engine == nil {
			reports[i].Container = newer
		}
	}
	return reports
}

// Problems names what is wrong with each daemon that cannot be read, and counts those that can.
func (w *Watcher) Problems() (problems []string, working int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, d := range w.daemons {
		if d.problem != "" {
			problems = append(problems, d.problem)
		} else if d.synced {
			working++
		}
	}
	return problems, working
}

func (w *Watcher) report(r Report) {
	w.mu.Lock()
	w.reports = append(w.reports[max(0, len(w.reports)-1024):], r)
	w.mu.Unlock()
	w.Alarm()
}

func (w *Watcher) get(id string) *Container {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tracked[id]
}

// put forgets a container where c is nil.
func (w *Watcher) put(id string, c *Container) {
	w.mu.Lock()
	w.tracked[id] = c
	if c == nil {
		delete(w.tracked, id)
		delete(w.wanted, id)
	}
	w.mu.Unlock()
	w.Changed()
}

func (w *Watcher) asked(id, name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.wanted[id] || slices.ContainsFunc(w.Named, func(named string) bool { return Is(named, id, name) })
}

// Is reports whether a user's word for a container is its name, or the start of its id.
func Is(named, id, name string) bool {
	isID := len(named) >= 12 && strings.HasPrefix(id, named)
	return named == name || isID
}
