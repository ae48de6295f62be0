package deaths

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/sample"
)

// Death is a verdict.
type Death struct {
	ID string
	// Was is set when the death was told before, to the cause that it had then.
	Was *Cause
	// Cause is empty where a death that was told has turned out to be a plain end.
	Cause Cause
	// Certain is false where only a coincidence in time ties the cause to the server.
	Certain bool
	// It happened at At. Where Earliest is set, it happened between the two.
	At, Earliest time.Time
	// Past is set for a death from before llmtop began.
	Past bool

	// Subject is the run that died. Its Model and Settings are the victim's, where that is known.
	Subject sample.Subject
	Role    Role
	// Process, PID, ExitCode, AnonymousBytes and Xid are zero where no source tells.
	Process            string
	PID, ExitCode, Xid int
	AnonymousBytes     int64
	// Fatal is set when the server itself ended, and UnitStopped when systemd ended it for another process's kill.
	Fatal, UnitStopped bool
	// Limit is the one that was reached where that is the cause, and else the one that the server ran under.
	Limit *sample.Limit
	// NearKill is set when the cause is not known, but some process was killed for want of memory at the time.
	NearKill bool
	// Stalled is set when the cause is not known, but the server kept waiting for memory until its end.
	Stalled bool
	// Unlisted is set when all that is known is that a listed model has no runner.
	Unlisted bool

	Evidence []string
	// KillerLines are what the kernel, systemd-oomd or earlyoom logged.
	KillerLines []string
}

func (j *Judge) verdict(c *deathCase, fullness Fullness) Death {
	best := c.best()
	d := Death{At: best.span.to, Past: best.Past, Subject: c.owner().Subject, Limit: c.owner().Limit, ExitCode: c.exitCode()}
	if best.span.vague() {
		d.Earliest = best.span.from
	}
	for _, e := range c.entries {
		d.AnonymousBytes = cmp.Or(d.AnonymousBytes, e.AnonymousBytes)
		if e.ContainerID != "" { // of a Quadlet that has gone, only the kernel's line names the unit
			d.Subject.Unit = cmp.Or(d.Subject.Unit, e.Unit)
		}
	}
	j.findCause(c, fullness, &d)
	j.findVictim(c, &d)
	if d.Cause == Limit {
		d.Limit = limitReached(c)
	}
	// Afterwards an exit code does not tell a crash from a stop, and each old failure would raise an alarm at every start.
	explained := d.Cause.IsOOM() || d.Cause == GPUMemory || c.fault != nil || d.NearKill || d.Unlisted
	if d.Past && !explained {
		d.Cause = ""
	}
	d.ID = j.idOf(c, d)
	d.Evidence, d.KillerLines = j.evidence(c, d)
	return d
}

func (j *Judge) findCause(c *deathCase, fullness Fullness, d *Death) {
	ownHit, otherHit := j.limitHits(c)
	d.Certain = true
	switch {
	case j.killed(c):
		d.Cause = j.memoryCause(c, fullness, ownHit, otherHit)
	case c.has(sample.GPULog):
		d.Cause = GPUMemory
	case c.has(sample.HostCount), c.count != nil && j.countIsLikely(c, fullness, ownHit):
		d.Cause, d.Certain = j.memoryCause(c, fullness, ownHit, otherHit), false
	case c.fault != nil:
		d.Cause, d.Xid = c.fault.rule.fault, c.fault.Xid
		d.Certain = j.names(c.fault, c) || d.Cause == signalCauses[d.ExitCode]
	case fullness.Stalled && j.mayBeOomds(c):
		d.Cause, d.Stalled, d.Certain = Unknown, true, false
	case d.ExitCode > signalled && d.ExitCode < signalled+32:
		d.Cause, d.NearKill = cmp.Or(signalCauses[d.ExitCode], Signal), c.count != nil
	case d.ExitCode != 0:
		d.Cause = Exit
	case c.count != nil && !c.mayBeUnloaded():
		d.Cause, d.NearKill, d.Certain = Unknown, true, false
	case c.has(sample.WorkerLog, runnerMissed):
		d.Cause, d.Unlisted = Unknown, !c.has(sample.WorkerLog)
		if missed := c.first(runnerMissed); missed != nil {
			d.Subject.Model = missed.owner.Model
		}
	}
}

var signalCauses = map[int]Cause{signalled + 4: BadInstruction, signalled + 11: Segfault}

// killed reports whether a case is sure to be a kill for want of memory. An exit code alone never shows that.
func (j *Judge) killed(c *deathCase) bool {
	if slices.ContainsFunc(c.entries, func(e *entry) bool { return e.rule.proves && e.By != sample.ContainerOOM }) {
		return true
	}
	oom := c.first(sample.ContainerOOM)
	if oom == nil {
		return false
	}
	s := oom.owner
	switch {
	case c.exitCode() == sigkill:
		return true
	case oom.legacy:
		return !oom.Hint
	case oom.Past, c.has(sample.ProcessEnd, sample.WorkerLog):
		return true
	}
	// On cgroup v1 the event can come with no kill, which the count would have shown.
	// In a container that holds more than the server, a kill can be anyone's.
	counted := s.Counted && oom.At.After(s.Since)
	return s.Owns && !counted
}

// mayBeOomds reports whether systemd-oomd can have ended a unit or a container unseen. Only the journal tells of its kills.
func (j *Judge) mayBeOomds(c *deathCase) bool {
	return !j.setting.SeesKernel && c.owner().Owns && c.mainEnded() && !j.notKernelsKill(c)
}

// countIsLikely reports whether more than a coincidence in time speaks for a count being the case's.
func (j *Judge) countIsLikely(c *deathCase, fullness Fullness, ownHit bool) bool {
	s := c.owner()
	if c.has(sample.UnitRestarted) {
		return false
	}
	sameGroup := c.count.Cgroup == s.Cgroup && s.Cgroup != "/" && s.Cgroup != ""
	return sameGroup || ownHit || fullness.NearLimit || fullness.MachineFull || j.changed(s, c.count)
}

// memoryCause says which memory ran out. A limit needs evidence of its own, since
// cgroups, daemons and systemd report a kill in the same way when the machine ran out.
func (j *Judge) memoryCause(c *deathCase, fullness Fullness, ownHit, otherHit bool) Cause {
	kernel := c.first(sample.KernelLog)
	count := c.anyCount()
	byKernel := kernel != nil || count != nil || c.has(sample.CgroupNotice, sample.UnitOOM, sample.ContainerOOM, sample.ContainerState)
	switch {
	case c.has(sample.Oomd, sample.UnitOomd):
		return Oomd
	case c.has(sample.Earlyoom):
		return Earlyoom
	case kernel != nil && kernel.HostFull:
		return Machine
	case ownHit, slices.ContainsFunc(c.entries, func(e *entry) bool { return e.AtLimit }):
		return Limit
	case count != nil && count.AllLimits && !otherHit:
		return Machine
	case !byKernel && !c.best().Past && c.owner().Counted && c.has(sample.UnitFailed):
		// The result oom-kill means the kernel or systemd-oomd, and the kernel would have counted its own kill.
		return Oomd
	case fullness.NearLimit && !fullness.MachineFull:
		return Limit
	case fullness.MachineFull && !fullness.NearLimit && !otherHit:
		return Machine
	}
	return Memory
}

// limitReached is the server's own limit, unless the kernel names another.
func limitReached(c *deathCase) *sample.Limit {
	s := c.owner()
	var named sample.Limit
	if kernel := c.first(sample.KernelLog); kernel != nil {
		named = sample.Limit{Bytes: kernel.LimitBytes, Cgroup: kernel.LimitCgroup}
	}
	if s.Limit != nil && cmp.Or(named.Bytes, s.Limit.Bytes) == s.Limit.Bytes {
		return s.Limit
	}
	isUnit := slices.Contains([]string{".service", ".slice", ".scope"}, path.Ext(named.Cgroup))
	mayBeContainers := named.Cgroup == "" || strings.Contains(named.Cgroup, s.ContainerID)
	switch {
	case s.Container != "" && mayBeContainers:
		named.Of = "container"
	case isUnit:
		named.Of = "unit"
	default:
		named.Of = "cgroup"
	}
	return &named
}

func (j *Judge) findVictim(c *deathCase, d *Death) {
	victim := j.victim(c)
	for _, e := range c.entries {
		if isKiller(e) || e.legacy {
			d.PID, d.Process = cmp.Or(d.PID, e.PID), cmp.Or(d.Process, e.Process)
		}
	}
	if victim != nil {
		d.PID, d.Process = cmp.Or(d.PID, victim.PID), cmp.Or(d.Process, victim.Name)
		if victim.Worker {
			d.Subject.Model, d.Subject.Settings = cmp.Or(victim.Model, d.Subject.Model), cmp.Or(victim.Settings, d.Subject.Settings)
			d.Subject.Shape = victim.Shape
		}
	}
	d.Role = roleOf(c, victim, d.Cause)
	willStop := !d.Past && slices.Contains([]string{"stop", "kill"}, d.Subject.OOMPolicy)
	stopped := willStop || c.has(sample.UnitFailed)
	d.UnitStopped = stopped && d.Role != Main && d.Cause.IsOOM()
	serverEnded := d.Role == Main || d.UnitStopped
	d.Fatal = serverEnded && d.Cause != ""
}

// victim is the one of the server's known processes that died first, or nil.
func (j *Judge) victim(c *deathCase) *sample.Process {
	s := c.owner()
	if pid := j.pidOf(c); pid != 0 {
		return s.Process(pid)
	}
	main := c.find(isMainsEnd)
	workers := slices.DeleteFunc(slices.Clone(c.entries), func(e *entry) bool { return e.By != sample.ProcessEnd || !e.Worker })
	switch {
	case main != nil && !j.mainFollowed(c, main, workers):
		return main.owner.Process(main.PID)
	case len(workers) == 1:
		return workers[0].owner.Process(workers[0].PID)
	}
	return nil
}

// mainFollowed reports whether a main process ended only because systemd stopped it after another's kill.
func (j *Judge) mainFollowed(c *deathCase, main *entry, workers []*entry) bool {
	if c.exitCode() == sigkill || !c.proven() {
		return false
	}
	workerFirst := len(workers) > 0 && workers[0].At.Before(main.At)
	return workerFirst || j.endedCleanly(c)
}

func roleOf(c *deathCase, victim *sample.Process, cause Cause) Role {
	s := c.owner()
	killer := c.killer()
	ofWorker := slices.ContainsFunc(c.entries, func(e *entry) bool { return e.Worker })
	switch {
	case c.entries[0].legacy:
		return recordedRole(c, cause)
	case cause == Oomd, c.has(sample.KernelGroup), s.KillsAll && cause.IsOOM():
		return Main
	case victim != nil && victim.Worker:
		return Runner
	case victim != nil:
		return Main
	case !cause.IsOOM() && c.exit() == nil && ofWorker:
		return Runner
	case !cause.IsOOM(), c.exitCode() == sigkill, !mainOutlived(c):
		return Main
	case killer != nil && killer.Engine != "", s.Several:
		return Runner
	}
	return Bystander
}

// mainOutlived reports whether a server's main process is known to have lived through a kill.
func mainOutlived(c *deathCase) bool {
	s := c.owner()
	at := c.when().to
	killer := c.first(sample.KernelLog)
	switch {
	case killer != nil && killer.Engine != "" && s.Engine != "" && killer.Engine != s.Engine:
		return true // Ollama's runner is a llama-server
	case c.has(sample.UnitFailed):
		return true // had it been the victim, systemd would have reported an exit by SIGKILL
	case c.only(sample.ContainerState):
		endedOtherwise := s.Several && c.entries[0].ExitCode != sigkill
		return c.entries[0].Worker || endedOtherwise
	case s.Since.IsZero(), at.Before(s.Since):
		return false
	case !s.Finished.IsZero():
		return s.Finished.Sub(at) > termDelay
	}
	return true
}

// idOf is made from the account that a later llmtop is most likely to find again.
func (j *Judge) idOf(c *deathCase, d Death) string {
	// Only an llmtop that watched the process knows whose thread crashed, so the line itself is all that two have in common.
	if c.fault != nil && c.fault.is(sample.Segfault, sample.BadInstruction) && d.Cause == c.fault.rule.fault {
		return ID(c.fault.Lines...)
	}
	lasting := c.first(sample.KernelLog, sample.Oomd, sample.Earlyoom)
	if lasting == nil && j.setting.SeesKernel && d.Cause.IsOOM() && d.Cause != Oomd {
		// The kernel's line is late, and will have the same reference.
		lasting = c.endOf(d.PID)
	}
	lasting = cmp.Or(lasting, c.first(sample.ContainerOOM, sample.ContainerExit, sample.UnitFailed, sample.CgroupCount), c.entries[0])
	if lasting.Ref != "" {
		return ID(lasting.Ref)
	}
	return ID(c.owner().server(), string(lasting.By), strconv.FormatInt(lasting.At.UnixNano(), 10))
}
