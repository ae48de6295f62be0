package evidence

import (
	"context"
	"slices"
	"time"

	"llmtop/internal/collect/logbook"
	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/engines"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/sample"
)

// A sample's size is bounded, so only so many accounts wait for one.
const maxUnsent = 600

// keep makes room by dropping the oldest account that has no bearing on a server, or else the oldest.
func (g *Gatherer) keep(a sample.Account) {
	if len(g.unsent) >= maxUnsent {
		i := max(0, slices.IndexFunc(g.unsent, func(old sample.Account) bool { return !g.mayBeAServers(old) }))
		g.unsent = slices.Delete(g.unsent, i, i+1)
	}
	g.unsent = append(g.unsent, a)
}

// send emits the accounts that may concern a server, once one of them suggests a death.
// Other programs' kills are recorded without their names, and only beside a server's end.
func (g *Gatherer) send(ctx context.Context) {
	g.takeReports(ctx, false)
	g.look(ctx)
	g.takeLogs()
	g.openNamedUnits()
	g.askFurther(ctx)
	waitIsOver := g.toldAwaited && g.awaited == 0
	if !slices.ContainsFunc(g.unsent, g.mayOpenACase) && !waitIsOver {
		return
	}
	d := &sample.Death{At: time.Now(), Awaited: g.awaited > 0, All: g.All, SeesKernel: g.seesKernel(), ForeignPIDs: g.foreignPIDs}
	places := g.placesOfServersKills()
	var kept []sample.Account
	for _, a := range g.unsent {
		switch {
		case g.mayBeAServers(a), places[a.Unit], places[a.ContainerID], g.mayExplain(a):
			d.Evidence = append(d.Evidence, a)
		case a.By == sample.KernelLog && !a.Past:
			a.Process, a.Lines = "", nil
			d.Evidence = append(d.Evidence, a)
		default: // its server may yet be found
			kept = append(kept, a)
		}
	}
	g.unsent, g.toldAwaited = kept, d.Awaited
	for _, r := range g.runs {
		if slices.ContainsFunc(d.Evidence, func(a sample.Account) bool { return g.mayConcern(r, a) }) {
			subject := g.describe(ctx, r)
			r.addShapes(ctx, &subject, mayNeedAdvice(d.Evidence))
			d.Subjects = append(d.Subjects, subject)
		}
	}
	g.Emit(d)
}

// askFurther asks the journal and systemctl about the new ends and kills.
func (g *Gatherer) askFurther(ctx context.Context) {
	wanted := false
	for _, a := range g.unsent {
		if a.Past || !g.mayOpenACase(a) {
			continue
		}
		switch a.By {
		case sample.ProcessEnd:
			wanted = true
			r := g.newest(func(r *run) bool { return r.id == a.Subject })
			if r != nil && !a.Worker {
				g.askUnitEnd(ctx, r, 0)
			}
		case sample.CgroupCount, sample.CgroupNotice, sample.ContainerOOM, sample.ContainerExit, sample.WorkerLog:
			wanted = true
		}
	}
	// Only the kernel's line can tell that a kill was of a server that was never seen.
	unread := g.machine.ring == nil && g.journal.hasKernel && g.All && g.machine.rose.After(g.journal.askedFor)
	if wanted || unread {
		g.journal.askedFor = time.Now()
		g.askJournal(ctx, 0, 1)
	}
}

// mayConcern reports whether an account can be about a run.
func (g *Gatherer) mayConcern(r *run, a sample.Account) bool {
	s := sample.Subject{
		ID: r.id, ContainerID: r.ContainerID, Unit: r.unit.name, Cgroup: r.Group.Path, Owns: r.Owns, Processes: slices.Concat(r.alive, r.ended),
	}
	return s.NamedIn(a) || s.Resembles(a, g.foreignPIDs)
}

func (g *Gatherer) mayBeAServers(a sample.Account) bool {
	if g.All && a.Engine != "" {
		return true
	}
	return slices.ContainsFunc(g.runs, func(r *run) bool { return g.mayConcern(r, a) })
}

// mayExplain reports whether an account that names no server can still be about one.
func (g *Gatherer) mayExplain(a sample.Account) bool {
	aboveARun := slices.ContainsFunc(g.runs, func(r *run) bool { return sample.InCgroup(r.Group.Path, a.Cgroup) })
	return a.Anonymous() && (a.Cgroup == "" || aboveARun)
}

// mayOpenACase reports whether an account is reason enough to send a sample. Starts, stops and limit hits only explain other accounts.
func (g *Gatherer) mayOpenACase(a sample.Account) bool {
	switch a.By {
	case sample.ContainerStart, sample.ContainerStop, sample.UnitStart, sample.UnitStop, sample.LimitHit:
		return false
	case sample.ContainerExit, sample.UnitExit, sample.GPUFault:
		if a.Past && a.PID == 0 {
			return false
		}
	}
	return g.mayBeAServers(a)
}

// placesOfServersKills has the units and containers in which a process with a server's name was killed.
func (g *Gatherer) placesOfServersKills() map[string]bool {
	places := map[string]bool{}
	for _, a := range g.unsent {
		if a.Engine != "" && g.All {
			places[a.Unit], places[a.ContainerID] = true, true
		}
	}
	delete(places, "")
	return places
}

// openNamedUnits makes a run of each unit in the evidence that is named after an engine.
func (g *Gatherer) openNamedUnits() {
	for _, a := range g.unsent {
		engine := engines.Named(g.Engines, a.Unit)
		known := g.newest(func(r *run) bool { return r.unit.name == a.Unit }) != nil
		if g.All && a.Unit != "" && engine != "" && !known {
			_, user := cgroup.UnitAbove(a.Cgroup)
			r := g.newRun(Server{Engine: engine, Unit: a.Unit, Owns: true})
			r.unit = unit{name: a.Unit, user: user}
		}
	}
}

// takeReports takes what the daemons said. First is set when they have just told of the past.
func (g *Gatherer) takeReports(ctx context.Context, first bool) {
	reports := g.containers.Reports()
	for _, r := range reports {
		if r.Logged != nil && r.Container.Log != nil {
			select {
			case <-r.Logged:
			case <-ctx.Done():
			}
		}
	}
	for _, r := range reports {
		a := r.Account
		flagged := a.By == sample.ContainerState && !g.daemonsTold
		a.Past = flagged || a.At.Before(g.began)
		g.keep(a)
		g.meetContainer(r.Container)
	}
	for _, c := range g.containers.Containers() {
		g.meetContainer(c)
	}
	g.daemonsTold = g.daemonsTold || first
}

// meetContainer gives the runs in a container its latest reading, and makes a run of one that has none and holds a server.
func (g *Gatherer) meetContainer(c *containerwatch.Container) {
	met := false
	for _, r := range g.runs {
		if r.ContainerID != c.ID {
			continue
		}
		met = true
		if r.container == nil || !c.Started.IsZero() {
			r.container = c
		}
		if len(r.Processes) == 0 {
			r.seen = time.Now()
		}
	}
	if met {
		return
	}
	engine := engines.Named(g.Engines, c.Image)
	if c.Engine != nil {
		engine = c.Engine.Name()
	}
	// Of a container that was removed, only the kernel may still say what it ran.
	for _, a := range g.unsent {
		if engine == "" && a.ContainerID == c.ID {
			engine = a.Engine
		}
	}
	// A container that was recreated has its old name and a new id.
	earlier := g.newest(func(r *run) bool { return r.Container == c.Name })
	named := slices.IndexFunc(g.Named, func(n NamedContainer) bool { return containerwatch.Is(n.Name, c.ID, c.Name) })
	ofInterest := named >= 0 || (g.All && engine != "")
	if earlier == nil && !ofInterest {
		return
	}
	s := Server{Key: c.Name, Engine: engine, Container: c.Name, ContainerID: c.ID, Owns: true, Log: c.Log}
	s.Several = c.Launch.File == "" && c.Launch.Model == ""
	switch {
	case earlier != nil:
		s.Key = earlier.Key
	case named >= 0:
		s.Key = g.Named[named].Key
	}
	g.newRun(s).container = c
}

// takeLogs takes each log's new accounts, for the latest run that wrote to it.
func (g *Gatherer) takeLogs() {
	g.mu.Lock()
	loose := g.loose
	g.mu.Unlock()
	for _, book := range loose {
		r := g.newest(func(r *run) bool { return r.Log == book && r.Key == "" })
		if r == nil {
			r = g.newRun(Server{Log: book})
		}
		r.seen = time.Now()
	}
	taken := map[*logbook.Book]bool{nil: true}
	for _, r := range slices.Backward(g.runs) {
		if taken[r.Log] {
			continue
		}
		taken[r.Log] = true
		for _, a := range r.Log.Take() {
			a.Subject, a.Past = r.id, a.At.Before(g.began)
			g.keep(a)
		}
	}
}
