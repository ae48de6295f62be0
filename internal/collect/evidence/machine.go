package evidence

import (
	"fmt"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/probe/logs"
	"llmtop/internal/probe/oom"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

const (
	// maxCounted is the most kills that are reported at a time from one cgroup's count.
	maxCounted = 50
	// The cgroups are read for this long after a kill, as the other threads of its victim still hit the limit.
	afterKill = 2 * time.Second
)

// machine is the kernel's counts and its log. Counter and ring are nil where they cannot be read.
type machine struct {
	counter *oom.Counter
	ring    *oom.Ring
	ledger  *cgroup.Ledger
	// kills is the machine's count of OOM kills, and atStart its value when we began.
	kills, atStart int64
	// rose is when that count last rose.
	rose time.Time
	// read is when the count and the log were last read.
	read time.Time
}

// openMachine opens the kernel's counts and its log, and takes what they hold from before the start.
func (g *Gatherer) openMachine() (closeAll func()) {
	m := &g.machine
	m.ledger = cgroup.New(g.Root).NewLedger()
	m.counter, _ = oom.OpenCounter(g.Root) // only Linux has one
	m.ring, _ = oom.OpenRing(g.Root)       // doctor tells of a log that is closed
	if m.counter != nil {
		m.kills, _ = m.counter.Read()
	}
	m.atStart = m.kills
	var past []sample.Account
	if m.kills > 0 {
		past = g.readCounts(logs.MonotonicZero(), g.began)
	}
	for _, a := range append(past, g.readRing(time.Time{}, g.began)...) {
		a.Past = true
		g.keep(a)
	}
	m.read = g.began
	return func() {
		if m.counter != nil {
			m.counter.Close()
		}
		if m.ring != nil {
			m.ring.Close()
		}
	}
}

// readMachine reads the cgroups only when the machine's count shows a kill, or cannot show one.
func (g *Gatherer) readMachine(anyEnded bool) (found []sample.Account) {
	m := &g.machine
	before := time.Now()
	kills, counted := int64(0), false
	if m.counter != nil {
		kills, counted = m.counter.Read()
	}
	if kills > m.kills {
		m.kills, m.rose = kills, before
	}
	mayBeUncounted := !counted && anyEnded
	if before.Sub(m.rose) < afterKill || mayBeUncounted {
		found = g.readCounts(m.read, time.Now())
	}
	found = append(found, g.readRing(m.read, time.Now())...)
	m.read = before
	return found
}

func (g *Gatherer) readCounts(since, at time.Time) (found []sample.Account) {
	m := &g.machine
	rises := m.ledger.Read(m.kills)
	allLimits := len(rises) > 0 && m.ledger.SeesAllLimits()
	for _, rise := range rises {
		a := sample.Account{By: sample.LimitHit, Since: since, At: at, Cgroup: text.Clean(rise.Path)}
		if rise.LimitHits > 0 {
			found = append(found, a)
		}
		a.By, a.AllLimits = sample.CgroupCount, allLimits
		if rise.Path == "" {
			a.By, a.AllLimits = sample.HostCount, false
		}
		for n := max(0, rise.Kills-maxCounted); n < rise.Kills; n++ {
			a.Ref = fmt.Sprint(g.bootID, " cgroup ", rise.Instance, " ", rise.Before+n)
			found = append(found, a)
		}
	}
	return found
}

// readRing dates each line by the span in which it was read, beside its own stamp.
func (g *Gatherer) readRing(since, at time.Time) (found []sample.Account) {
	if g.machine.ring == nil {
		return nil
	}
	for _, a := range g.machine.ring.Read() {
		a = g.annotate(a, g.bootID)
		a.Stamp, a.Since, a.At = a.At, since, at
		found = append(found, a)
	}
	return found
}

// annotate cleans a logged account. It adds the container and unit from its cgroup's path, and the engine from its process's name.
func (g *Gatherer) annotate(a sample.Account, boot string) sample.Account {
	a.Process, a.Cgroup, a.LimitCgroup = text.Clean(a.Process), text.Clean(a.Cgroup), text.Clean(a.LimitCgroup)
	for i, line := range a.Lines {
		a.Lines[i] = text.Scrub(line)
	}
	if a.Cgroup != "" {
		a.ContainerID = cgroup.ContainerID(a.Cgroup)
		a.Unit, _ = cgroup.UnitAbove(a.Cgroup)
	}
	if a.Process != "" {
		a.Engine = engines.Named(g.Engines, a.Process)
	}
	crashed := a.By == sample.Segfault || a.By == sample.BadInstruction
	if crashed && boot == g.bootID {
		a.PID = g.processOf(a.PID)
	}
	switch {
	case a.PID != 0:
		a.Ref = processRef(boot, a.PID)
	case a.By == sample.Oomd:
		a.Ref = fmt.Sprint(a.Cgroup, " ", a.At.UnixMicro())
	}
	return a
}
