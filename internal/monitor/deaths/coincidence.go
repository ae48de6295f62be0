package deaths

import (
	"cmp"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// tieCounts shares out the kills that were counted outside any server's own cgroup. A count names no victim,
// so it goes first to the kills that another source proves, and only then to a process that just ended.
func (j *Judge) tieCounts(cases []*deathCase) {
	counts := slices.DeleteFunc(slices.Clone(j.entries), func(e *entry) bool { return !isCount(e) || e.owner != nil })
	take := func(fits func(count *entry) bool) *entry {
		i := slices.IndexFunc(counts, fits)
		if i < 0 {
			return nil
		}
		count := counts[i]
		counts = slices.Delete(counts, i, i+1)
		return count
	}
	for _, kill := range j.entries {
		if kill.By == sample.KernelLog && kill.in == nil { // another program's
			take(func(count *entry) bool { return overlap(kill, count) && covers(count, kill.Cgroup) })
		}
	}
	for _, c := range cases {
		unitsKill := c.has(sample.UnitFailed) && !c.owner().Notified
		byKernel := unitsKill || c.has(sample.KernelLog, sample.CgroupNotice, sample.UnitOOM, sample.ContainerOOM)
		if !byKernel || c.has(sample.CgroupCount) {
			continue
		}
		group := c.owner().Cgroup
		c.count = take(func(count *entry) bool {
			// With neither the time nor the place to go by, any count since boot would fit.
			untied := group == "" && count.span.vague()
			return !untied && overlap(c.best(), count) && covers(count, group)
		})
	}
	for _, c := range cases {
		if len(counts) > 0 && c.anyCount() == nil && !j.notKernelsKill(c) {
			c.count = take(func(count *entry) bool { return j.mayBeCountOf(c, count) })
		}
	}
}

// covers reports whether a count can hold a kill in this cgroup, which is empty if it is not known.
func covers(count *entry, cgroup string) bool {
	return count.By == sample.HostCount || cgroup == "" || sample.InCgroup(cgroup, count.Cgroup)
}

// notKernelsKill reports whether a case is known to be no kill by the kernel, which ends its victim with SIGKILL.
func (j *Judge) notKernelsKill(c *deathCase) bool {
	otherExit := c.exit() != nil && c.exitCode() != sigkill
	return otherExit || j.endedCleanly(c) || j.replaced(c) || c.has(sample.GPULog, sample.Oomd, sample.UnitOomd, sample.Earlyoom)
}

// replaced reports whether a runner ended just as its server began to load another model, or the same with another context.
func (j *Judge) replaced(c *deathCase) bool {
	victim := j.victim(c)
	if victim == nil || !c.mayBeUnloaded() {
		return false
	}
	contextOf := func(s *sample.Settings) int64 { return maybe.Value(maybe.Value(s).Context) }
	return slices.ContainsFunc(c.owner().Loads, func(l sample.Load) bool {
		differs := l.Model != victim.Model || contextOf(l.Settings) != contextOf(victim.Settings)
		return l.Worker && differs && c.when().gap(instant(l.Began)) < together
	})
}

// endedCleanly reports whether the server was asked to stop, or exited without a failure, at the time of a case.
func (j *Judge) endedCleanly(c *deathCase) bool {
	end := c.first(sample.ProcessEnd)
	if end == nil || c.exit() != nil {
		return false
	}
	return j.asked(end) || slices.ContainsFunc(j.entries, func(e *entry) bool {
		return isExit(e) && e.isOf(end.owner) && overlap(e, end) && j.harmless(e)
	})
}

// mayBeCountOf reports whether a count can be that of a case's process.
func (j *Judge) mayBeCountOf(c *deathCase, count *entry) bool {
	s := c.owner()
	restart := c.first(sample.UnitRestarted)
	if restart != nil {
		// Where the kernel's log can be read, it would have named the victim.
		return !j.setting.SeesKernel && overlap(restart, count) && covers(count, s.Cgroup)
	}
	end := c.first(sample.ProcessEnd, sample.WorkerLog)
	if end == nil || end.Past || count.Past || !overlap(end, count) {
		return false
	}
	countedIn := end.CountedIn
	if end.By == sample.WorkerLog && s.Counted {
		countedIn = s.Cgroup
	}
	switch {
	case s.Notified && !j.changed(s, end): // its cgroup would have reported a kill
		return false
	case count.By == sample.HostCount:
		return countedIn == ""
	}
	return sample.InCgroup(s.Cgroup, count.Cgroup) && sample.InCgroup(count.Cgroup, cmp.Or(countedIn, "/"))
}

// changed reports whether a server's cgroup reported a change that could not be read, at the time of an account.
func (j *Judge) changed(s *subject, e *entry) bool {
	return slices.ContainsFunc(j.entries, func(change *entry) bool {
		return change.By == sample.CgroupChanged && change.owner == s && overlap(change, e)
	})
}

// limitHits looks for limits that were hit at the time of a case. Own is set for the one that the server
// runs under. Other is set for a hit in a cgroup that may be above it, which can have been another program's limit.
func (j *Judge) limitHits(c *deathCase) (own, other bool) {
	s := c.owner()
	count := c.anyCount()
	noLimitAbove := s.Limit == nil || s.Limit.Cgroup == s.Cgroup
	for _, hit := range j.entries {
		if hit.By != sample.LimitHit || !overlap(hit, c.best()) {
			continue
		}
		switch {
		case s.Owns && sample.InCgroup(hit.Cgroup, s.Cgroup), s.Limit != nil && hit.Cgroup == s.Limit.Cgroup:
			own = true
		case s.Cgroup != "" && !sample.InCgroup(s.Cgroup, hit.Cgroup):
			// The server does not run under that cgroup.
		case s.Notified && c.has(sample.CgroupNotice) && noLimitAbove:
			// Its cgroup would have reported a hit of its own, and there is no limit above.
		case s.Limit != nil && count != nil && count.Cgroup == hit.Cgroup && j.onlyKill(count):
			// Its cgroup has gone, so the hit is counted in the parent, where no other kill can explain it.
			own = true
		default:
			other = true
		}
	}
	return own, other
}

// onlyKill reports whether its cgroup counted no other kill at the time of this one.
func (j *Judge) onlyKill(count *entry) bool {
	return !slices.ContainsFunc(j.entries, func(e *entry) bool {
		return e != count && isCount(e) && e.Cgroup == count.Cgroup && overlap(e, count)
	})
}

// tieFaults gives each case the first fault at its time, or a later one that names its process.
func (j *Judge) tieFaults(cases []*deathCase) {
	for _, fault := range j.entries {
		if fault.rule.fault == "" {
			continue
		}
		for _, c := range cases {
			if !overlap(fault, c.best()) || !j.mayHaveEnded(c, fault) {
				continue
			}
			better := c.fault != nil && j.names(fault, c) && !j.names(c.fault, c)
			if c.fault == nil || better {
				c.fault = fault
			}
		}
	}
}

// names reports whether a fault is known to have struck a case's process.
func (j *Judge) names(fault *entry, c *deathCase) bool {
	pid := j.localPID(fault)
	return fault.in == c || pid != 0 && c.endOf(pid) != nil
}

// mayHaveEnded reports whether a fault can be what ended a case's process.
func (j *Judge) mayHaveEnded(c *deathCase, fault *entry) bool {
	exit := c.exit()
	switch {
	case j.endedCleanly(c), c.exitCode() == sigkill:
		return false
	case j.names(fault, c):
		return true
	case exit == nil && !c.has(sample.WorkerLog, runnerMissed) && !c.mainEnded(): // runners come and go
		return false
	case fault.PID == 0:
		// The driver also logs allocations that it then retries, so that needs a sign of a failure.
		return fault.By == sample.GPUFault || exit != nil || c.has(sample.WorkerLog)
	case fault.By == sample.GPUFault && c.has(sample.ProcessEnd) && !j.setting.ForeignPIDs:
		return false // it names another process
	}
	// The kernel names a thread, or a process that was never seen.
	anothers := fault.owner != nil && !fault.isOf(c.owner())
	sameName := c.find(func(e *entry) bool { return e.By == sample.ProcessEnd && e.Process == fault.Process }) != nil
	return (sameName || fault.Engine != "") && !anothers
}

// pastCrashes are those from before the start of which only the kernel's line is left.
func (j *Judge) pastCrashes(cases []*deathCase) (crashes []*deathCase) {
	// The line names no cgroup, so from inside a container it is most likely another's.
	if !j.setting.All || j.setting.ForeignPIDs {
		return nil
	}
	for _, e := range j.entries {
		if !e.Past || e.Engine == "" || !e.is(sample.Segfault, sample.BadInstruction) {
			continue
		}
		// Several threads of one process can each have a line.
		sameCrash := func(c *deathCase) bool {
			return c.fault != nil && c.fault.Process == e.Process && c.fault.span.gap(e.span) < together
		}
		if slices.ContainsFunc(cases, sameCrash) || slices.ContainsFunc(crashes, sameCrash) {
			continue
		}
		e.owner = unwatched(e)
		c := newCase(e)
		c.fault = e
		crashes = append(crashes, c)
	}
	return crashes
}

// mayBeUnloaded reports whether all that was seen is the end of runners, which come and go.
func (c *deathCase) mayBeUnloaded() bool {
	return c.only(sample.ProcessEnd) && !c.mainEnded()
}
