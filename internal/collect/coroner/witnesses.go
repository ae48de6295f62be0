package coroner

import (
	"path"
	"slices"
	"time"

	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/probe/oom"
	"llmtop/internal/sample"
)

func (g *gathering) hearDaemons(reports []containerwatch.Report, kills []oom.Kill) {
	for _, r := range reports {
		c := r.Container
		d := g.forContainer(c)
		// Of a container that was removed, only the kernel may still say what it ran.
		for _, kill := range kills {
			if engine := containerwatch.EngineNamed(g.Engines, kill.Name); d == nil && g.All && engine != "" && cgroup.ContainerID(kill.Cgroup) == c.ID {
				d = g.open(Subject{Key: c.Name, Engine: engine, Container: c.Name, ContainerID: c.ID, Owns: true}, c)
			}
		}
		if d != nil {
			d.accounts = append(d.accounts, r.Account)
		}
	}
}

// victim fills in who died, as far as that shows from who lives.
func (d *dossier) victim(a *sample.Account) {
	lives := len(d.Processes) > 0 && slices.ContainsFunc(d.alive, func(p Process) bool { return p.PID == d.Processes[0].PID }) ||
		len(d.Processes) == 0 && d.container != nil && d.container.Running
	// A container that runs now may have been restarted since.
	if lives && (d.container == nil || a.At.After(d.container.Started)) {
		a.Worker, a.Bystander = d.Several, !d.Several
	}
}

func (d *dossier) hearCgroup(g *gathering) {
	count, ok := d.Group.Kills()
	if ok = ok && d.instance != 0 && d.Group.Instance() == d.instance; ok {
		d.readLimit()
		if count > d.kills {
			d.rose = g.now
			// Another alarm can bring us here just as the kill is counted, before its victim has ended.
			if len(d.gone) == 0 && !g.gathered.IsZero() {
				time.Sleep(settleTime)
				d.callRoll()
			}
		}
		d.spared = g.now.Sub(d.rose) > claimTime
		since := d.read
		// Had it been earlier, the machine's count would have shown it.
		if since.Before(g.calm) && !g.gathered.IsZero() && g.risen.After(g.gathered) {
			since = g.calm
		}
		// Servers that share a unit share its count.
		first := !g.heard[d.instance]
		g.heard[d.instance] = g.heard[d.instance] || d.Owns
		for range min(count-d.kills, maxCounted) {
			if d.Owns && first {
				d.accounts = append(d.accounts, sample.Account{By: sample.CgroupCount, Since: since, At: g.countedAt(since)})
			}
		}
		d.kills, d.read = count, g.now
	}
	for i := range d.accounts {
		a := &d.accounts[i]
		if !a.By.TellsExit() {
			d.victim(a)
		}
		// The count is exact, but only of this run. In a container that holds more than the server, a kill can be anyone's.
		if a.By == sample.ContainerOOM {
			a.Hint = ok && d.spared && d.container != nil && d.container.Running && a.At.After(d.container.Started) && a.At.After(d.Since) ||
				!d.Owns && len(d.gone) == 0
		}
	}
}

// countedAt is the latest that a kill can have been which a cgroup has counted since.
func (g *gathering) countedAt(since time.Time) time.Time {
	switch {
	case since.Before(g.began) && g.risen.IsZero() && g.counter != nil:
		return g.began.Add(-time.Millisecond)
	case g.risen.After(since):
		return g.risen
	}
	return g.now
}

func (d *dossier) hearLog() {
	isMain := func(p Process) bool { return !p.Worker }
	// The main process of a unit that a server was merely left in is another program.
	unharmed := slices.ContainsFunc(d.alive, isMain) && !slices.ContainsFunc(slices.Concat(d.gone, d.dead), isMain)
	for _, a := range d.logged {
		if a.By != sample.UnitExit || !unharmed {
			d.accounts = append(d.accounts, a)
		}
	}
}

func (g *gathering) hearKiller(k oom.Kill) {
	a := sample.Account{
		By: sample.Witness(k.By), At: k.At, PID: k.PID, Process: sample.Clean(k.Name),
		HostFull: k.By == oom.Kernel && k.LimitCgroup == "", LimitBytes: k.LimitBytes, AnonymousBytes: k.AnonymousBytes,
	}
	for _, line := range k.Lines {
		a.Lines = append(a.Lines, sample.Scrub(line))
	}
	if k.By == oom.Kernel && g.now.Sub(k.At) < claimTime {
		g.unclaimed--
	}
	engine := containerwatch.EngineNamed(g.Engines, k.Name)
	if k.By == oom.Oomd {
		engine = containerwatch.EngineNamed(g.Engines, path.Base(k.Cgroup))
	}
	claimed := false
	for _, d := range g.dossiers {
		if told, ok := d.claim(g, k, a, engine != ""); ok && (!claimed || k.By == oom.Oomd) {
			d.accounts, claimed = append(d.accounts, told), true
		}
	}
	if claimed || engine == "" || !g.All || k.LimitCgroup == "?" && slices.ContainsFunc(g.dossiers, func(d *dossier) bool { return len(d.accounts) > 0 }) {
		return
	}
	s := Subject{Engine: engine}
	if s.Unit, _ = cgroup.Unit(sample.Clean(k.Cgroup)); cgroup.ContainerID(k.Cgroup) != "" {
		s.Container = cgroup.ContainerID(k.Cgroup)[:12]
	}
	g.open(s, nil).accounts = []sample.Account{a}
}

// claim reports whether a killer's victim was this server's, and adds which of its processes it was.
func (d *dossier) claim(g *gathering, k oom.Kill, a sample.Account, isServer bool) (sample.Account, bool) {
	if d.Key == "" {
		return a, false
	}
	inside := d.ContainerID != "" && cgroup.ContainerID(k.Cgroup) == d.ContainerID
	beside := d.Group.Path != "" && cgroup.Within(k.Cgroup, d.Group.Path)
	if k.By == oom.Oomd {
		return a, inside || cgroup.Within(d.Group.Path, k.Cgroup) && (len(d.gone) > 0 && k.At.After(d.Since) || d.Owns && d.Group.Path == k.Cgroup)
	}
	for _, p := range slices.Concat(d.gone, d.dead, d.alive) {
		byPID := (g.samePIDs || k.By == oom.Earlyoom) && p.PID == k.PID && k.At.After(g.began)
		byName := !g.samePIDs && p.Name == k.Name && g.now.Sub(k.At) < claimTime && (cgroup.ContainerID(k.Cgroup) == d.ContainerID || d.Group.Path == "/") &&
			slices.ContainsFunc(d.gone, func(other Process) bool { return other.PID == p.PID })
		if byPID || byName {
			a.Worker = p.Worker
			return a, true
		}
	}
	// A runner can die before it was ever seen.
	if its := inside && (d.Owns || isServer) || beside && (d.Owns || isServer && d.Several && k.At.After(d.Since)); !its {
		return a, false
	}
	if k.At.After(d.Since) {
		d.victim(&a)
	}
	if isServer {
		// A container that has stopped since went on long after this, so it was not its main process.
		c := d.container
		a.Bystander, a.Worker = false, a.Worker || d.Several && c != nil && !c.Running && c.Restarts == 0 && k.At.After(c.Started) && c.Finished.Sub(k.At) > killerLead
	} else if len(d.alive) > 0 && !d.Several {
		a.Bystander = true
	}
	return a, true
}

// hearHost ties what is left of the machine's count to the processes that ended, where the kernel's log is closed to us.
func (g *gathering) hearHost() {
	has := func(d *dossier, is func(sample.Account) bool) bool { return slices.ContainsFunc(d.accounts, is) }
	explained := func(a sample.Account) bool {
		return !a.By.TellsExit() && a.By != sample.WorkerLog && !a.Hint && g.now.Sub(a.At) < claimTime
	}
	for _, d := range g.dossiers {
		if has(d, explained) && !has(d, func(a sample.Account) bool { return a.By == sample.KernelLog }) {
			g.unclaimed--
		}
	}
	exited := func(a sample.Account) bool { return a.By.TellsExit() && g.now.Sub(a.At) < 2*claimTime }
	killed := func(a sample.Account) bool { return exited(a) && a.ExitCode == killedCode }
	for _, d := range g.dossiers {
		// The kernel kills with SIGKILL, so any other exit code clears it.
		ended := len(d.gone) > 0 && d.container == nil && !has(d, exited) ||
			has(d, killed) && (d.container == nil || d.container.Daemon.Machine() == "") ||
			has(d, func(a sample.Account) bool { return a.By == sample.WorkerLog })
		if g.ring == nil && g.unclaimed > 0 && ended && !d.spared && !has(d, explained) {
			a := sample.Account{By: sample.HostCount, Since: g.risen.Add(-longestSleep), At: g.risen}
			d.victim(&a)
			if len(d.gone) == 1 {
				a.Process = d.gone[0].Name
			}
			d.accounts = append(d.accounts, a)
			g.unclaimed--
		}
	}
	g.unclaimed = max(g.unclaimed, 0)
}
