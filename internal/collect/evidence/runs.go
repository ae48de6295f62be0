package evidence

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"llmtop/internal/collect/logbook"
	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/probe"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

const (
	// A run is remembered this long after it was last seen.
	remembered = 90 * time.Second
	// Limits and threads can change with no sign of it.
	refreshEvery = 15 * time.Second
	// A process that the kernel may not kill hits its limit a thousand times a second. One hit in this time is kept.
	hitEvery = 500 * time.Millisecond
	// A run remembers so many of its processes that have ended.
	maxEnded = 16
)

// Server is a watched server, as of one round.
type Server struct {
	Key, Engine string
	// Container is the name of the one that it runs in, and ContainerID its id.
	Container, ContainerID string
	Unit                   string
	Group                  cgroup.Group
	// Owns is set when Group, or the container, exists to run this server.
	Owns bool
	// Processes begins with the main one. It is empty where they are out of sight.
	Processes []sample.Process
	// Since is when it started, or a time before that.
	Since time.Time
	// Several is set for a server that runs its models in child processes.
	Several bool
	// Loading is set until it has been ready.
	Loading bool
	Log     *logbook.Book
	// ModelIn names the model whose weights are in a file. It may ask a daemon.
	ModelIn func(ctx context.Context, file string) string
	// ShapeIn asks the server for the shape of that model. It gives nil if the server cannot tell.
	ShapeIn func(ctx context.Context, file string) *sample.Shape
}

// run is what is remembered of one run of a server, or of a container, a unit or a log with no known process.
type run struct {
	Server
	id   int
	seen time.Time
	// alive and ended are its processes as of the last look.
	alive, ended []sample.Process
	// looked is the time of that look, and mainAlive the last time at which its main process was alive.
	looked, mainAlive time.Time
	// threads gives the process of each thread that was seen at the last reading.
	threads map[int]int
	// lastLine is the time of the journal's last line on a kill, a stop or an exit in its container.
	lastLine time.Time

	// instance tells its cgroup from a later one with the same path.
	instance          uint64
	counted, notified bool
	stopNotices       context.CancelFunc
	limit, high       *sample.Limit
	killsAll          bool
	// refreshed is when its limits and threads were last read.
	refreshed time.Time

	container *containerwatch.Container
	unit      unit
	// model is set where only its unit's command line names it.
	model string
	// shapes are by the models' files.
	shapes map[string]*shapeReading
}

func (g *Gatherer) newRun(s Server) *run {
	g.lastID++
	r := &run{Server: s, id: g.lastID, seen: time.Now(), stopNotices: func() {}}
	g.runs = append(g.runs, r)
	return r
}

// newest is the latest run that fits, or nil.
func (g *Gatherer) newest(fits func(*run) bool) *run {
	for _, r := range slices.Backward(g.runs) {
		if fits(r) {
			return r
		}
	}
	return nil
}

// updateRuns reports whether any server is new to us.
func (g *Gatherer) updateRuns(ctx context.Context, servers []Server) (fresh bool) {
	now := time.Now()
	for _, s := range servers {
		r := g.runOf(s)
		if r == nil {
			r = g.newRun(Server{})
			fresh = true
		}
		// A server can have two rows; the first is used.
		if r.seen.Equal(now) {
			continue
		}
		r.seen = now
		// Once a server has ended, keep its last description for the post-mortem.
		if len(s.Processes) == 0 && len(r.Processes) > 0 {
			continue
		}
		first := len(r.Processes) == 0 && len(s.Processes) > 0
		r.Server = s
		added := r.meetProcesses(now)
		if first {
			g.beginRun(ctx, r)
			r.seekLoadingShape(ctx)
		}
		if added || now.Sub(r.refreshed) > refreshEvery {
			r.refreshed = now
			r.readLimits()
			r.readThreads()
		}
	}
	g.runs = slices.DeleteFunc(g.runs, func(r *run) bool {
		forgotten := now.Sub(r.seen) > remembered
		if forgotten {
			r.stopNotices()
		}
		return forgotten
	})
	return fresh
}

// runOf knows a run by its main process, since its key changes once a daemon names its container.
func (g *Gatherer) runOf(s Server) *run {
	return g.newest(func(r *run) bool {
		if len(s.Processes) > 0 && len(r.Processes) > 0 {
			return r.Processes[0].PID == s.Processes[0].PID
		}
		return r.Key == s.Key && r.ContainerID == s.ContainerID
	})
}

// meetProcesses reports whether any is new.
func (r *run) meetProcesses(now time.Time) (added bool) {
	if r.looked.IsZero() {
		r.looked = now.Add(-longestSleep)
	}
	for _, p := range r.Processes {
		same := func(other sample.Process) bool { return other.PID == p.PID }
		i := slices.IndexFunc(r.alive, same)
		switch {
		case i >= 0:
			r.alive[i] = p
		case !slices.ContainsFunc(r.ended, same):
			r.alive = append(r.alive, p)
			added = true
		}
	}
	return added
}

// readThreads has to be done while they live: the kernel's line on a crash names only the thread.
func (r *run) readThreads() {
	threads := map[int]int{}
	for _, p := range r.alive {
		entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", p.PID)) // a crash is then known by the thread's name alone
		if len(entries) == 0 {
			return // it has just ended, and its threads may yet be needed
		}
		for _, entry := range entries {
			thread, _ := strconv.Atoi(entry.Name())
			threads[thread] = p.PID
		}
	}
	r.threads = threads
}

// processOf is the watched process that a thread belongs to, or else the thread itself.
func (g *Gatherer) processOf(thread int) int {
	for _, r := range g.runs {
		if pid := r.threads[thread]; pid != 0 && !g.foreignPIDs {
			return pid
		}
	}
	return thread
}

// beginRun starts to read the cgroup and the unit of a run whose process has just been found.
func (g *Gatherer) beginRun(ctx context.Context, r *run) {
	r.instance = r.Group.Instance()
	_, r.counted = r.Group.Counts()
	g.askUnitSetUp(ctx, r)
	// Servers that share a unit, or follow each other in one cgroup, share its notices.
	sharer := g.newest(func(other *run) bool { return other != r && other.Owns && other.instance == r.instance })
	shared := sharer != nil && len(sharer.alive) > 0
	if !r.Owns || r.instance == 0 || shared {
		return
	}
	if sharer != nil {
		sharer.stopNotices()
	}
	ctx, r.stopNotices = context.WithCancel(ctx)
	r.notified = r.Group.Notify(ctx, g.noticesOf(r.id, r.Group.Path))
}

// noticesOf returns the callback for a run's cgroup notifications. It is called on another goroutine.
func (g *Gatherer) noticesOf(id int, path string) func(cgroup.Notice) {
	var lastHit time.Time
	return func(n cgroup.Notice) {
		a := sample.Account{At: time.Now(), Subject: id, Cgroup: path}
		add := func(by sample.Witness) {
			a.By = by
			g.mu.Lock()
			g.notices = append(g.notices, a)
			g.mu.Unlock()
			g.Alarm()
		}
		if n.LimitHits > 0 && a.At.Sub(lastHit) >= hitEvery {
			lastHit = a.At
			add(sample.LimitHit)
		}
		for range min(n.Kills, maxCounted) {
			add(sample.CgroupNotice)
		}
		if n.Unread {
			add(sample.CgroupChanged)
		}
	}
}

// readLimits reads the cgroup's limits. Once the cgroup has gone, the last reading stays.
func (r *run) readLimits() {
	limitOf := func(l cgroup.Limit, has bool) *sample.Limit {
		if !has {
			return nil
		}
		return &sample.Limit{Bytes: l.Bytes, Of: l.Group.Owner(), Cgroup: text.Clean(l.Group.Path)}
	}
	limit, high, killsAll := limitOf(r.Group.Limit()), limitOf(r.Group.High()), r.Group.KillsAll()
	if r.instance != 0 && r.Group.Instance() == r.instance {
		r.limit, r.high, r.killsAll = limit, high, killsAll
	}
}

// end is a process that was found to have ended within a span.
type end struct {
	run       *run
	process   sample.Process
	since, at time.Time
}

func (g *Gatherer) findEnds() (ends []end) {
	for _, r := range g.runs {
		now := time.Now()
		r.alive = slices.DeleteFunc(r.alive, func(p sample.Process) bool {
			if probe.Alive(p.PID) {
				return false
			}
			ends = append(ends, end{r, p, r.looked, now})
			r.ended = append(r.ended[max(0, len(r.ended)+1-maxEnded):], p)
			return true
		})
		r.looked = now
		if slices.ContainsFunc(r.alive, func(p sample.Process) bool { return !p.Worker }) {
			r.mainAlive = now
		}
	}
	return ends
}

func (e end) account(g *Gatherer) sample.Account {
	return sample.Account{
		By: sample.ProcessEnd, Ref: processRef(g.bootID, e.process.PID), Since: e.since, At: e.at, Subject: e.run.id,
		PID: e.process.PID, Process: text.Clean(e.process.Name), Worker: e.process.Worker,
		CountedIn: text.Clean(e.run.Group.CountedIn(e.run.instance)),
	}
}

func processRef(boot string, pid int) string { return fmt.Sprint(boot, " ", pid) }
