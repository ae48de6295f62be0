package collect

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"llmtop/internal/collect/coroner"
	"llmtop/internal/collect/fleet"
	"llmtop/internal/collect/logbook"
	"llmtop/internal/crash"
	"llmtop/internal/probe"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/probe/containers"
	"llmtop/internal/sample"
)

// The first round waits this long for the daemons, so that it has their containers.
const daemonPatience = 150 * time.Millisecond

// witnesses are the sources that tell of containers and of deaths.
type witnesses struct {
	fleet   *fleet.Fleet
	coroner *coroner.Coroner
	shelf   *logbook.Shelf
}

func (c *Collector) callWitnesses() {
	w, config := &c.witnesses, c.config
	w.coroner = coroner.New(coroner.Options{
		Root: "/", Engines: config.Engines, All: config.Discover,
		ReadLogs: func() { w.shelf.Read() },
		Emit:     func(server string, d *sample.Death) { c.Emit(sample.Sample{Server: server, Death: d}) },
	})
	w.shelf = logbook.NewShelf(config.Engines, w.coroner.Alarm, config.Logs)
	var named []string
	needed := config.Discover
	for _, t := range config.Targets {
		name, ok := strings.CutPrefix(t.URL, "docker://")
		if ok {
			named = append(named, name)
		}
		needed = needed || ok || placeOf(t.URL).ours()
	}
	w.fleet = fleet.New(fleet.Options{
		Engines: config.Engines, Named: named, Alarm: w.coroner.Alarm, Changed: func() { c.finder.stale.Store(true) },
		Hosts: func() []containers.Host {
			return slices.DeleteFunc(containers.Hosts("/"), func(h containers.Host) bool { return !needed && h.Machine() == "" })
		},
	})
	c.finder.fleet = w.fleet
}

// start runs the witnesses until ctx ends, which the returned function waits for.
func (w *witnesses) start(ctx context.Context) (wait func()) {
	var running sync.WaitGroup
	running.Go(func() {
		defer crash.Guard()
		w.fleet.Run(ctx)
	})
	running.Go(func() {
		defer crash.Guard()
		w.coroner.Run(ctx, w.fleet)
	})
	select {
	case <-w.fleet.Ready():
	case <-time.After(daemonPatience):
	}
	return running.Wait
}

// brief tells the coroner of this round's servers.
func (w *witnesses) brief(ctx context.Context, servers []*server) {
	subjects := make([]coroner.Subject, len(servers))
	loose := w.shelf.Named()
	books := make([]*logbook.Book, len(servers))
	for i, s := range servers {
		subjects[i] = s.subject()
		books[i] = w.logOf(ctx, s)
		subjects[i].Log = books[i]
		if log := subjects[i].Log; log != nil && s.site.container != nil {
			if load := log.LastLoad(); load.Worker && load.Done.IsZero() {
				s.names.seek(ctx, s.site, load.File)
			}
		}
		loose = slices.DeleteFunc(loose, func(b *logbook.Book) bool { return b == subjects[i].Log })
	}
	w.shelf.Keep(books)
	// A log that was named, and is no process's output, can only be that of the one server.
	if len(subjects) == 1 && len(loose) == 1 {
		subjects[0].Log, loose = loose[0], nil
	}
	w.coroner.Watch(subjects, loose)
}

func (w *witnesses) logOf(ctx context.Context, s *server) *logbook.Book {
	at := s.site
	switch {
	case at.container != nil:
		s.log = at.container.Log
	case at.main == nil || at.main == s.logged:
	case at.containerID == "":
		s.logged, s.log = at.main, w.shelf.Output(at.main.PID)
		if _, user := cgroup.Unit(at.group.Path); s.log == nil && at.unit != "" {
			s.log = w.shelf.Unit(ctx, at.unit, user)
		}
	}
	return s.log
}

func (s *server) subject() coroner.Subject {
	at := s.site
	subject := coroner.Subject{
		Key: s.key, Container: at.containerName(), ContainerID: at.containerID, Unit: at.unit, Group: at.group, Owns: at.owns,
		Loading: at.main != nil && !s.wasReady.Load(),
		ModelIn: func(ctx context.Context, file string) string { return s.names.of(ctx, at, file) },
	}
	if known := s.known.Load(); known != nil {
		subject.Engine = known.Engine.Name()
	}
	if engine := at.engine(); engine != nil {
		subject.Engine = engine.Name()
	}
	if c := at.container; c != nil {
		subject.Since, subject.Several = c.Started, c.Launch.Model == ""
	}
	if at.main == nil {
		return subject
	}
	if at.main.began.IsZero() {
		at.main.began = probe.Began(at.main.PID)
	}
	subject.Since, subject.Several = at.main.began, at.main.launch.Model == "" || len(at.pids) > 1
	for _, p := range append([]*program{at.main}, at.workers...) {
		subject.Processes = append(subject.Processes, coroner.Process{
			PID: p.PID, Name: p.Name, Worker: p != at.main, Model: p.launch.Model, File: p.launch.File, Settings: settingsOf(p, at.main),
		})
	}
	return subject
}

// PastTold is closed once the deaths from before the start have been sent.
func (c *Collector) PastTold() <-chan struct{} { return c.witnesses.coroner.PastTold() }

// Daemons names what is wrong with each container daemon that cannot be read, and counts
// those that can. It waits until all have answered or timed out.
func (c *Collector) Daemons(ctx context.Context) (problems []string, working int) {
	select {
	case <-c.witnesses.fleet.Ready():
	case <-ctx.Done():
	}
	return c.witnesses.fleet.Problems()
}
