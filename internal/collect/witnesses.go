package collect

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"llmtop/internal/collect/evidence"
	"llmtop/internal/collect/logbook"
	"llmtop/internal/crash"
	"llmtop/internal/discover"
	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/probe/containers"
	"llmtop/internal/sample"
)

// The first round waits this long for the daemons, so that it has their containers.
const daemonPatience = 150 * time.Millisecond

// witnesses are the sources that tell of containers and of deaths.
type witnesses struct {
	containers *containerwatch.Watcher
	evidence   *evidence.Gatherer
	shelf      *logbook.Shelf
}

func (c *Collector) callWitnesses() {
	w, config := &c.witnesses, c.config
	var named []string
	var keyed []evidence.NamedContainer
	needed := config.Discover
	for _, t := range config.Targets {
		name, ok := strings.CutPrefix(t.URL, "docker://")
		if ok {
			named = append(named, name)
			keyed = append(keyed, evidence.NamedContainer{Name: name, Key: cmp.Or(t.Name, name)})
		}
		needed = needed || ok || discover.AddressOf(t.URL).IsLocal()
	}
	w.evidence = evidence.New(evidence.Options{
		Root: "/", Engines: config.Engines, All: config.Discover, Named: keyed,
		ReadLogs: func() { w.shelf.Read() },
		Emit:     func(d *sample.Death) { c.Emit(sample.Sample{Death: d}) },
	})
	w.shelf = logbook.NewShelf(config.Engines, w.evidence.Alarm, config.Logs)
	w.containers = containerwatch.New(containerwatch.Options{
		Engines: config.Engines, Named: named, Alarm: w.evidence.Alarm, Changed: func() { c.finder.LookAgain() },
		Hosts: func() []containers.Host {
			return slices.DeleteFunc(containers.Hosts("/"), func(h containers.Host) bool { return !needed && h.Machine() == "" })
		},
	})
}

// start runs the witnesses until ctx ends, which the returned function waits for.
func (w *witnesses) start(ctx context.Context) (wait func()) {
	var running crash.Group
	running.Go(func() {
		w.containers.Run(ctx)
	})
	running.Go(func() {
		w.evidence.Run(ctx, w.containers)
	})
	select {
	case <-w.containers.Ready():
	case <-time.After(daemonPatience):
	}
	return running.Wait
}

// brief passes this round's servers to the gatherer of evidence.
func (w *witnesses) brief(ctx context.Context, servers []*server) {
	subjects := make([]evidence.Server, len(servers))
	loose := w.shelf.Named()
	books := make([]*logbook.Book, len(servers))
	for i, s := range servers {
		subjects[i] = s.subject()
		books[i] = w.logOf(ctx, s)
		subjects[i].Log = books[i]
		if log := subjects[i].Log; log != nil && s.location.Container != nil {
			if load := log.LastLoad(); load.Worker && load.Done.IsZero() {
				s.names.seek(ctx, s.location, load.File)
			}
		}
		loose = slices.DeleteFunc(loose, func(b *logbook.Book) bool { return b == subjects[i].Log })
	}
	w.shelf.Keep(books)
	// A log that was named, and is no process's output, can only be that of the one server.
	if len(subjects) == 1 && len(loose) == 1 {
		subjects[0].Log, loose = loose[0], nil
	}
	w.evidence.Watch(subjects, loose)
}

func (w *witnesses) logOf(ctx context.Context, s *server) *logbook.Book {
	at := s.location
	switch {
	case at.Container != nil:
		s.log = at.Container.Log
	case at.Main == nil || at.Main == s.logged:
	case at.ContainerID == "":
		s.logged, s.log = at.Main, w.shelf.Output(at.Main.PID)
		if _, user := cgroup.Unit(at.Group.Path); s.log == nil && at.Unit != "" {
			s.log = w.shelf.Unit(ctx, at.Unit, user)
		}
	default:
		// A Quadlet's output goes to the journal of its unit.
		s.logged = at.Main
		if unit, user := cgroup.UnitAbove(at.Group.Path); unit != "" {
			s.log = w.shelf.Unit(ctx, unit, user)
		}
	}
	return s.log
}

func (s *server) subject() evidence.Server {
	at := s.location
	subject := evidence.Server{
		Key: s.key, Container: at.ContainerName(), ContainerID: at.ContainerID, Unit: at.Unit, Group: at.Group, Owns: at.Owns,
		Loading: at.Main != nil && !s.wasReady.Load(),
		ModelIn: func(ctx context.Context, file string) string { return s.names.of(ctx, at, file) },
	}
	if known := s.known.Load(); known != nil {
		subject.Engine = known.Engine.Name()
		subject.ShapeIn = func(ctx context.Context, file string) *sample.Shape {
			return listedShape(ctx, known.Engine, engines.NewClient(known.Endpoint), s.names.of(ctx, at, file))
		}
	}
	if engine := at.Engine(); engine != nil {
		subject.Engine = engine.Name()
	}
	if c := at.Container; c != nil {
		subject.Since, subject.Several = c.Started, c.Launch.Model == ""
	}
	if at.Main == nil {
		return subject
	}
	if at.Main.Began.IsZero() {
		at.Main.Began = probe.Began(at.Main.PID)
	}
	subject.Since, subject.Several = at.Main.Began, at.Main.Launch.Model == "" || len(at.PIDs) > 1
	for _, p := range append([]*discover.Process{at.Main}, at.Workers...) {
		subject.Processes = append(subject.Processes, sample.Process{
			PID: p.PID, Name: p.Name, Worker: p != at.Main, Model: p.Launch.Model, File: p.Launch.File, Settings: settingsOf(p, at.Main),
		})
	}
	return subject
}

// PastTold is closed once the deaths from before the start have been sent.
func (c *Collector) PastTold() <-chan struct{} { return c.witnesses.evidence.PastTold() }

// UnnamedKills counts the kernel's kills since boot, if its log is closed to us. PastTold must be closed.
func (c *Collector) UnnamedKills() int64 { return c.witnesses.evidence.UnnamedKills() }

// Daemons names what is wrong with each container daemon that cannot be read, and counts
// those that can. It is not ok if the collector is ending.
func (c *Collector) Daemons() (problems []string, working int, ok bool) {
	problems, working = c.witnesses.containers.Problems()
	return problems, working, !c.witnesses.containers.Ending()
}

// DaemonsTried is closed once every daemon has answered or timed out.
func (c *Collector) DaemonsTried() <-chan struct{} { return c.witnesses.containers.Ready() }
