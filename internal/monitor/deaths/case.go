package deaths

import (
	"cmp"
	"slices"
	"time"

	"llmtop/internal/sample"
)

const (
	signalled = 128
	sigkill   = signalled + 9
)

// deathCase is the accounts of one server that are about one moment, in the order of their rank.
// It can turn out to be no death, as with a runner that was unloaded.
type deathCase struct {
	entries []*entry
	// count is a kill that was counted outside the server's own cgroup, and can have been this one.
	count *entry
	// fault is what the kernel logged of a bad access or of a GPU.
	fault *entry
}

// cases sorts the evidence into cases.
func (j *Judge) cases() []*deathCase {
	all := j.assign()
	slices.SortStableFunc(all, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.order(), b.order()), a.span.to.Compare(b.span.to))
	})
	var cases []*deathCase
	byServer := map[string][]*deathCase{}
	for _, e := range all {
		if e.owner == nil || e.rule.rank == 0 || j.harmless(e) || j.alreadyExplained(e) {
			continue
		}
		e.narrow()
		server := e.owner.server()
		c := j.nearest(byServer[server], e)
		// The kernel's line on a whole group only adds to its line on the victim, and can come from both its log and the journal.
		onlyAdds := e.Hint || e.By == sample.KernelGroup
		switch {
		case c != nil:
			c.add(e)
		case !onlyAdds:
			c = newCase(e)
			cases = append(cases, c)
			byServer[server] = append(byServer[server], c)
		}
	}
	cases = j.placeKillsWithNoCgroup(cases)
	j.tieCounts(cases)
	j.tieFaults(cases)
	return append(cases, j.pastCrashes(cases)...)
}

// narrow shortens a long span by what is known of the account's server.
func (e *entry) narrow() {
	s := e.owner
	switch {
	case e.legacy:
	case e.By == sample.CgroupCount && s.Since.After(e.span.from) && s.Since.Before(e.span.to):
		e.span.from = s.Since // its cgroup is no older than it is
	case e.By == sample.ContainerState && e.ExitCode == sigkill && !s.Several:
		e.span.from = e.span.to // it has no children, so the kill is what ended it
	}
}

func (e *entry) order() int {
	if e.Hint {
		return len(rules)
	}
	return e.rule.rank
}

// harmless reports whether an account is of an exit that shows no failure, or that was asked for.
func (j *Judge) harmless(e *entry) bool {
	const sigint, sigterm = signalled + 2, signalled + 15
	if !isExit(e) {
		return false
	}
	// A server can outlive its unit's main process, which is then another program.
	outlived := e.By == sample.UnitExit && e.At.After(e.owner.Since) && e.At.Before(e.owner.Alive)
	clean := slices.Contains([]int{0, sigint, sigterm}, e.ExitCode)
	return outlived || clean || j.asked(e)
}

// asked reports whether somebody had asked for the server's end at the time of an account, and it had not started since.
func (j *Judge) asked(e *entry) bool {
	var last *entry
	for _, other := range j.entries {
		// A process's end is known only to a span, within which the next run can start.
		started := other.is(sample.ContainerStart, sample.UnitStart) && other.At.Before(e.span.from)
		requested := isStop(other) && other.window().gap(e.span) == 0
		counts := started || requested
		latest := last == nil || other.At.After(last.At)
		if counts && latest && other.isOf(e.owner) {
			last = other
		}
	}
	return last != nil && isStop(last)
}

// alreadyExplained reports whether a container's OOMKilled flag, or a model with no runner, is explained by a death that was told earlier.
func (j *Judge) alreadyExplained(e *entry) bool {
	if !e.is(sample.ContainerState, runnerMissed) || e.told != nil {
		return false
	}
	return slices.ContainsFunc(j.told, func(t *told) bool {
		if t.Subject.Key == "" || t.Subject.Key != e.owner.Key {
			return false
		}
		at := instant(t.At)
		if e.By == runnerMissed {
			explains := t.Cause != Unknown || !e.span.vague()
			return explains && at.gap(e.span) < exitDelay && !j.endedSince(t, e)
		}
		return !t.earlier && t.Cause.IsOOM() && at.gap(e.span) == 0 && e.At.Sub(t.At) > exitDelay
	})
}

// endedSince reports whether another of the server's processes ended after a death, at the time of an account.
func (j *Judge) endedSince(t *told, e *entry) bool {
	pidIsOurs := t.PID != 0 && !j.setting.ForeignPIDs
	victimKnown := pidIsOurs || t.Unlisted
	return victimKnown && slices.ContainsFunc(j.entries, func(end *entry) bool {
		another := end.By == sample.ProcessEnd && end.PID != t.PID && end.span.from.After(t.At)
		return another && end.isOf(e.owner) && overlap(end, e)
	})
}

// window is when the death can have been that an account tells of.
func (e *entry) window() span {
	return span{e.span.from.Add(-e.rule.before), e.span.to.Add(e.rule.after)}
}

func overlap(a, b *entry) bool { return a.window().gap(b.window()) == 0 }

// nearest is the case that an account fits best, or nil.
func (j *Judge) nearest(cases []*deathCase, e *entry) (best *deathCase) {
	var least time.Duration
	for _, c := range cases {
		near := overlap(c.entries[0], e) || c.has(e.By)
		if !near || !j.fits(c, e) {
			continue
		}
		distance := c.distance(e)
		pid := j.localPID(e)
		if pid != 0 && pid == j.pidOf(c) {
			return c
		}
		// An account with a vague time fits many cases, and goes to a proven kill if there is one.
		if e.span.vague() && !c.proven() {
			distance += clockDrift
		}
		if best == nil || distance <= least {
			best, least = c, distance
		}
	}
	return best
}

func (c *deathCase) distance(e *entry) time.Duration {
	least := c.entries[0].span.gap(e.span)
	for _, other := range c.entries {
		if !other.span.vague() {
			least = min(least, other.span.gap(e.span))
		}
	}
	return least
}

// fits reports whether an account can be about the same death as all those of a case.
func (j *Judge) fits(c *deathCase, e *entry) bool {
	if last := c.last(e.By); last != nil {
		return j.repeats(c, last, e)
	}
	if e.span.vague() && e.rule.proves && !c.proven() {
		// Proof of a kill at a vague time must not make a kill of any end within it. The exception
		// is a container's OOMKilled flag, where the container then ended by SIGKILL.
		exit := c.last(sample.ContainerExit)
		return e.By == sample.ContainerState && exit != nil && exit.ExitCode == sigkill && exit.At.Sub(e.At).Abs() < exitDelay
	}
	return !slices.ContainsFunc(c.entries, func(other *entry) bool { return !j.agree(c, other, e) })
}

// repeats reports whether a witness is speaking again of the death that it last spoke of.
func (j *Judge) repeats(c *deathCase, last, e *entry) bool {
	if isKiller(e) && e.PID != 0 {
		return e.PID == last.PID && last.span.gap(e.span) < clockDrift
	}
	// Where all of a group is killed, each of its processes is counted.
	allKilled := c.has(sample.KernelGroup) || e.owner.KillsAll
	if allKilled && e.is(sample.CgroupCount, sample.CgroupNotice) {
		return overlap(last, e)
	}
	if e.rule.repeat == 0 || last.span.gap(e.span) >= e.rule.repeat {
		return false
	}
	if e.By == sample.ProcessEnd {
		// Runners end along with their main process. While that lives, runners that end at different times are different cases.
		withMain := !e.Worker || c.mainEnded()
		atOnce := last.span.gap(e.span) < together
		return e.owner == last.owner && (withMain || atOnce)
	}
	if isExit(e) || e.By == sample.UnitFailed {
		return true
	}
	// If the server exited between the two, the second is about its next run.
	return !slices.ContainsFunc(j.entries, func(exit *entry) bool {
		exited := exit.window().to
		return isExit(exit) && exit.isOf(e.owner) && exited.After(last.span.to) && exited.Before(e.span.to)
	})
}

// agree reports whether two accounts, of which the first is in a case, can be about one death.
func (j *Judge) agree(c *deathCase, known, e *entry) bool {
	switch {
	case !overlap(known, e), isKiller(known) && isKiller(e):
		return false
	case known.By == sample.GPULog && e.rule.proves, e.By == sample.GPULog && known.rule.proves:
		return known.span.gap(e.span) < journalLag
	case isExit(e) && known.rule.proves:
		return j.followsKill(c, known, e)
	case isExit(known) && e.rule.proves:
		return j.followsKill(c, e, known)
	}
	return true
}

// followsKill reports whether a server's exit was brought about by a kill.
func (j *Judge) followsKill(c *deathCase, kill, exit *entry) bool {
	tookAll := c.has(sample.KernelGroup, sample.UnitFailed)
	if tookAll || kill.span.gap(exit.span) < together {
		return true
	}
	// A later exit is the kill's only if the main process was the victim, and so ended by SIGKILL.
	victim := kill.owner.Process(j.localPID(kill))
	victimKnown := kill.PID != 0 && !kill.Past && len(kill.owner.Processes) > 0 && !j.setting.ForeignPIDs
	notMain := victim == nil || victim.Worker
	if victimKnown && notMain {
		return false
	}
	tiedByCollector := kill.legacy && !kill.Past
	return exit.ExitCode == sigkill || tiedByCollector
}

// placeKillsWithNoCgroup finds the server of a kill that names no cgroup, as the kernel drops that line in a storm of kills.
func (j *Judge) placeKillsWithNoCgroup(cases []*deathCase) []*deathCase {
	for _, e := range j.entries {
		if !isKiller(e) || e.owner != nil || e.Cgroup != "" || e.Engine == "" {
			continue
		}
		e.owner = unwatched(e)
		open := slices.DeleteFunc(slices.Clone(cases), func(c *deathCase) bool { return !c.proven() })
		c := j.nearest(open, e)
		switch {
		case c != nil:
			e.owner = c.owner()
			c.add(e)
		case j.setting.All:
			cases = append(cases, newCase(e))
		}
	}
	return cases
}

func newCase(first *entry) *deathCase {
	c := &deathCase{}
	c.add(first)
	return c
}

func (c *deathCase) add(e *entry) {
	c.entries = append(c.entries, e)
	e.in = c
}

// accounts are the entries, and then the count and the fault that were tied to them.
func (c *deathCase) accounts() []*entry {
	all := slices.Clone(c.entries)
	for _, tied := range []*entry{c.count, c.fault} {
		if tied != nil && tied.in != c {
			all = append(all, tied)
		}
	}
	return all
}

// find is the first account that fits, or nil.
func (c *deathCase) find(fits func(*entry) bool) *entry {
	i := slices.IndexFunc(c.entries, fits)
	if i < 0 {
		return nil
	}
	return c.entries[i]
}

// endOf is the account of a process's end, or nil.
func (c *deathCase) endOf(pid int) *entry {
	return c.find(func(e *entry) bool { return e.By == sample.ProcessEnd && e.PID == pid })
}

// last is the latest account of a witness, or nil.
func (c *deathCase) last(by sample.Witness) *entry {
	for _, e := range slices.Backward(c.entries) {
		if e.By == by {
			return e
		}
	}
	return nil
}

// first is the first account of the first of these witnesses that has one, or nil.
func (c *deathCase) first(witnesses ...sample.Witness) *entry {
	for _, by := range witnesses {
		if e := c.find(func(e *entry) bool { return e.By == by }); e != nil {
			return e
		}
	}
	return nil
}

func (c *deathCase) has(witnesses ...sample.Witness) bool { return c.first(witnesses...) != nil }

func (c *deathCase) only(by sample.Witness) bool {
	return !slices.ContainsFunc(c.entries, func(e *entry) bool { return e.By != by })
}

// killer is the line of the kernel or of earlyoom, which name their victim, or nil.
func (c *deathCase) killer() *entry { return c.first(sample.KernelLog, sample.Earlyoom) }

// anyCount is the count of the kill, in the server's own cgroup or outside it, or nil.
func (c *deathCase) anyCount() *entry { return cmp.Or(c.first(sample.CgroupCount), c.count) }

// mainEnded reports whether the server's main process was seen to end.
func (c *deathCase) mainEnded() bool { return c.find(isMainsEnd) != nil }

// exit is the account that has the server's exit code, or nil.
func (c *deathCase) exit() *entry { return c.first(sample.ContainerExit, sample.UnitExit) }

// exitCode is zero where no source tells.
func (c *deathCase) exitCode() int { return cmp.Or(c.exit(), &entry{}).ExitCode }

// proven reports whether any account shows a kill for want of memory.
func (c *deathCase) proven() bool {
	return slices.ContainsFunc(c.entries, func(e *entry) bool { return e.rule.proves && !e.Hint })
}

// pidOf is the id of the process that a killer named, as the subjects have it, or zero.
func (j *Judge) pidOf(c *deathCase) int {
	return j.localPID(cmp.Or(c.killer(), &entry{}))
}

// owner is the run that died.
func (c *deathCase) owner() *subject {
	return cmp.Or(c.first(sample.ProcessEnd), c.entries[0]).owner
}

// best is the account that knows the time most closely.
func (c *deathCase) best() *entry {
	doubt := func(e *entry) time.Duration {
		if e.legacy {
			return e.span.length()
		}
		return e.span.length() + e.rule.before
	}
	// A killer's line is dated at the kill itself, unless its clock can have drifted.
	killer := c.entries[0]
	trueClock := killer.legacy || killer.rule.before != ringDrift
	if killer.rule.rank == 1 && killer.span.length() == 0 && trueClock {
		return killer
	}
	return slices.MinFunc(c.entries, func(a, b *entry) int {
		if a.span.vague() || b.span.vague() {
			return cmp.Compare(a.span.length(), b.span.length())
		}
		return cmp.Compare(doubt(a), doubt(b))
	})
}

func (c *deathCase) when() span { return c.best().span }

func (c *deathCase) firstHeard() time.Time {
	return slices.MinFunc(c.entries, func(a, b *entry) int { return a.heard.Compare(b.heard) }).heard
}

// toldAs is the death that the case was told as before, or nil.
func (c *deathCase) toldAs(claimed map[*told]bool) *told {
	for _, e := range c.accounts() {
		if e.told != nil && !claimed[e.told] {
			return e.told
		}
	}
	return nil
}
