// Package evidence records what the kernel, cgroups, daemons, systemd and logs say around a
// server's death. It judges none of it: that is for monitor/deaths, which a recording can run again.
package evidence

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"llmtop/internal/collect/logbook"
	"llmtop/internal/crash"
	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/probe/oom"
	"llmtop/internal/sample"
)

// These say how often to read and to send. No verdict depends on them.
const (
	// The sources are read at each round, and at least this often.
	longestSleep = 1300 * time.Millisecond
	// Accounts that come within batchTime of the first are sent together. Late ones extend the batch, to twice that at most.
	batchTime = 350 * time.Millisecond
	// At the start, slow sources get this long to report past deaths, so that all are sent together.
	startTime = 900 * time.Millisecond
)

// Options say where to look, and whom to tell.
type Options struct {
	// Root is "/" outside tests.
	Root    string
	Engines []engines.Engine
	// All is set when any server is of interest, and not only the watched ones.
	All bool
	// Named are of interest from the start, which can be before a round has seen their containers.
	Named []NamedContainer
	// ReadLogs has the logs that are files brought up to date. It must not block.
	ReadLogs func()
	Emit     func(*sample.Death)
}

// NamedContainer is a target that names a container, and the key of its server.
type NamedContainer struct{ Name, Key string }

// Gatherer reads the sources. Its methods may be called from any goroutine.
type Gatherer struct {
	Options
	looks, alarms chan struct{}
	// answers carries functions that take in a slow source's answer. Run calls them, so they need no lock.
	answers      chan func()
	pastTold     chan struct{}
	unnamedKills atomic.Int64

	mu      sync.Mutex
	servers []Server
	loose   []*logbook.Book
	notices []sample.Account

	// The rest belongs to Run.
	containers *containerwatch.Watcher
	began      time.Time
	bootID     string
	// foreignPIDs is set when the kernel numbers processes otherwise than we do.
	foreignPIDs bool
	machine     machine
	journal     journal
	runs        []*run
	lastID      int
	// daemonsTold is set once the container daemons have reported what happened before the start.
	daemonsTold bool
	// unsent are the accounts of the open batch, and older ones that concern no known server.
	unsent []sample.Account
	// awaited counts the questions to slow sources that are open, and toldAwaited says that the last sample had some.
	awaited     int
	toldAwaited bool
	workers     crash.Group
}

// New returns a gatherer that is yet to Run.
func New(o Options) *Gatherer {
	return &Gatherer{
		Options: o, began: time.Now(), answers: make(chan func()), pastTold: make(chan struct{}),
		looks: make(chan struct{}, 1), alarms: make(chan struct{}, 1), journal: journal{taken: map[string]time.Time{}},
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Watch replaces the servers, and the logs that are no server's, and looks for deaths.
func (g *Gatherer) Watch(servers []Server, loose []*logbook.Book) {
	g.mu.Lock()
	g.servers, g.loose = servers, loose
	g.mu.Unlock()
	signal(g.looks)
}

// Alarm says that a daemon or a log has something to tell.
func (g *Gatherer) Alarm() { signal(g.alarms) }

// PastTold is closed once all that is known of deaths before the start has been emitted.
func (g *Gatherer) PastTold() <-chan struct{} { return g.pastTold }

// UnnamedKills counts the kernel's kills from boot until the start, if its log is closed to us. PastTold must be closed.
func (g *Gatherer) UnnamedKills() int64 { return g.unnamedKills.Load() }

// Run gathers until ctx ends.
func (g *Gatherer) Run(ctx context.Context, containers *containerwatch.Watcher) {
	defer g.workers.Wait()
	g.containers = containers
	_, bootID := probe.Boot(ctx)
	g.bootID = strings.ReplaceAll(bootID, "-", "")
	g.foreignPIDs = !oom.SamePIDs(g.Root)
	closeMachine := g.openMachine()
	defer closeMachine()
	g.askJournalOfPast(ctx)
	g.ask(ctx, func(ctx context.Context) func() {
		select {
		case <-containers.Ready():
		case <-ctx.Done():
		}
		return func() { g.takeReports(ctx, true) }
	})
	select {
	case <-g.looks: // the first servers
	case <-ctx.Done():
		return
	}
	g.look(ctx)
	g.loop(ctx)
}

// loop looks at each wake-up, and sends what it found in batches.
func (g *Gatherer) loop(ctx context.Context) {
	sleep := time.NewTimer(longestSleep)
	// A batch is sent when its timer fires. Deadline is the latest that this may be, and zero while no batch is open.
	batch, deadline := time.NewTimer(startTime), time.Now().Add(startTime)
	starting := true
	finishPast := sync.OnceFunc(g.finishPast)
	for {
		signs, due := false, false
		select {
		case <-ctx.Done():
			return
		case use := <-g.answers:
			g.awaited--
			use()
			pastAnswered := starting && g.awaited == 0
			due = deadline.IsZero() || pastAnswered
		case <-batch.C:
			due = true
		case <-g.alarms:
			signs = true
		case <-g.looks:
		case <-sleep.C:
		}
		sleep.Reset(longestSleep)
		found := g.look(ctx)
		signs = signs || found
		switch {
		case due:
			batch.Stop()
			deadline, starting = time.Time{}, false
			g.send(ctx)
			if g.awaited == 0 {
				finishPast()
			}
		case signs && deadline.IsZero():
			batch.Reset(batchTime)
			deadline = time.Now().Add(2 * batchTime)
		case signs && !starting && time.Until(deadline) < batchTime+batchTime/3:
			batch.Reset(min(batchTime/3, time.Until(deadline)))
		}
	}
}

func (g *Gatherer) finishPast() {
	if !g.seesKernel() {
		g.unnamedKills.Store(g.machine.atStart)
	}
	close(g.pastTold)
}

// look reads the quick sources: processes, cgroups and the kernel's log. It reports whether there is anything new to send.
func (g *Gatherer) look(ctx context.Context) (signs bool) {
	g.mu.Lock()
	servers, notices := g.servers, g.notices
	g.notices = nil
	g.mu.Unlock()
	fresh := g.updateRuns(ctx, servers)
	if len(notices) > 0 { // the limit may have just been lowered, and the cgroup is about to be removed
		for _, r := range g.runs {
			r.readLimits()
		}
	}
	// A kill is counted before its victim ends, so in this order no end comes without its count.
	ends := g.findEnds()
	found := slices.Concat(notices, g.readMachine(len(ends) > 0))
	for _, end := range ends {
		found = append(found, end.account(g))
	}
	for _, a := range found {
		g.keep(a)
	}
	g.ReadLogs()
	mayFitNewServer := fresh && len(g.unsent) > 0
	return len(found) > 0 || mayFitNewServer
}

func (g *Gatherer) seesKernel() bool { return g.machine.ring != nil || g.journal.hasKernel }
