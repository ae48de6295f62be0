// Package inquest joins what several witnesses say of one death, names its cause, and advises.
package inquest

import (
	"cmp"
	"slices"
	"time"

	"llmtop/internal/sample"
)

// Cause is why a process died.
type Cause int

// The causes. A later one overrules an earlier.
const (
	Crash Cause = iota + 1
	GPUMemory
	Memory
)

const (
	// Witnesses of one kill are this far apart at most.
	slack = 3 * time.Second
	// The clock of the kernel's log drifts from the wall clock.
	pastSlack = 10 * time.Minute
	// A daemon's oom events for one kill follow each other within this.
	echo = time.Second
	// A large process takes this long to end once killed, and one that dumps core far longer.
	exitDelay = 8 * time.Second
	dumpDelay = time.Minute
	// Before it gives up, a server logs several failures to get GPU memory.
	retryDelay = 5 * time.Second
	killedCode = 128 + 9
	maxCases   = 256
)

// Case is one death.
type Case struct {
	accounts []sample.Account
	told     Cause
}

// Inquest holds one server's cases. Its zero value is ready.
type Inquest struct {
	cases []*Case
	// earlier are the cases that an earlier collector told of.
	earlier []*Case
}

// Reopen prepares for a new collector, which will tell of past deaths again.
func (q *Inquest) Reopen() {
	q.earlier, q.cases = append(q.earlier[max(0, len(q.earlier)-maxCases):], q.cases...), nil
}

// Hear takes new accounts, and returns the cases that are new or have a new cause, oldest first.
func (q *Inquest) Hear(d *sample.Death) []*Case {
	accounts := slices.Clone(d.Accounts)
	slices.SortStableFunc(accounts, func(a, b sample.Account) int { return cmp.Or(rank(a)-rank(b), a.At.Compare(b.At)) })
	for _, a := range accounts {
		c := q.find(a, d.Past)
		if c == nil && !a.Hint && rank(a) >= 0 {
			c = &Case{}
			q.cases = append(q.cases, c)
		}
		if c != nil {
			c.add(a)
		}
	}
	var news []*Case
	for _, c := range q.cases {
		if cause := c.Cause(); cause > c.told {
			c.told, news = cause, append(news, c)
		}
	}
	if d.Past {
		news = slices.DeleteFunc(news, func(c *Case) bool { return c.told == Crash || q.toldBefore(c) })
	}
	q.cases = q.cases[max(0, len(q.cases)-maxCases):]
	slices.SortStableFunc(news, func(a, b *Case) int { return a.At().Compare(b.At()) })
	return news
}

// toldBefore pairs a case with one of an earlier collector's, each once.
func (q *Inquest) toldBefore(c *Case) bool {
	i := slices.IndexFunc(q.earlier, func(old *Case) bool {
		return old.told == c.told && (old.pid() != 0 && old.pid() == c.pid() || old.gap(c.best()) < slack)
	})
	if i >= 0 {
		q.earlier = slices.Delete(q.earlier, i, i+1)
	}
	return i >= 0
}

// Explains reports whether a death is known of a process that was missed at a time, and could have ended so much earlier.
func (q *Inquest) Explains(missed time.Time, earlier time.Duration) bool {
	return slices.ContainsFunc(q.cases, func(c *Case) bool {
		before := missed.Sub(c.At())
		return before.Abs() < exitDelay || c.told != Crash && before > 0 && before < earlier+exitDelay
	})
}

// Empty reports whether it knows of no death.
func (q *Inquest) Empty() bool { return len(q.cases)+len(q.earlier) == 0 }

// rank orders accounts so that those which tell deaths apart best are heard first.
func rank(a sample.Account) int {
	if a.Hint {
		return 9
	}
	switch a.By {
	case sample.KernelLog, sample.Oomd, sample.Earlyoom, sample.GPULog:
		return 0
	case sample.ContainerOOM, sample.ContainerExit:
		return 1
	case sample.CgroupCount:
		return 2
	case sample.ContainerState, sample.HostCount:
		return 3
	case sample.WorkerLog:
		return 4
	}
	return -1 // a witness of a later release
}

// find returns the nearest case that an account can be about.
func (q *Inquest) find(a sample.Account, past bool) *Case {
	var best *Case
	var nearest time.Duration
	for _, c := range q.cases {
		if c.repeats(a, past) {
			return c
		}
		if gap := c.gap(a); c.accepts(a, gap, past) && (best == nil || gap <= nearest) {
			best, nearest = c, gap
		}
	}
	return best
}

// repeats reports whether a witness is saying again what it said.
func (c *Case) repeats(a sample.Account, past bool) bool {
	if a.By == sample.ContainerState { // the flag stays up from any kill in the run
		_, logged := c.by(sample.KernelLog)
		return c.Cause() == Memory && (c.gap(a) < slack || past && logged && c.gap(a) < pastSlack)
	}
	said, ok := c.by(a.By)
	if !ok {
		return false
	}
	exit, ended := c.by(sample.ContainerExit)
	switch after := a.At.Sub(said.At); a.By {
	case sample.KernelLog, sample.Earlyoom:
		return a.PID == said.PID && after.Abs() < 24*time.Hour
	case sample.ContainerOOM:
		return after.Abs() < echo && (!ended || a.At.Sub(exit.At) < echo/5)
	case sample.GPULog:
		return after.Abs() < retryDelay && (!ended || a.At.Before(exit.At))
	case sample.WorkerLog, sample.Oomd:
		return after.Abs() < echo
	case sample.ContainerExit:
		return after.Abs() < echo/10
	}
	return false
}

func (c *Case) accepts(a sample.Account, gap time.Duration, past bool) bool {
	cause := c.Cause()
	if _, said := c.by(a.By); said || a.PID != 0 && c.pid() != 0 && a.PID != c.pid() {
		return false
	}
	exit, ended := c.by(sample.ContainerExit)
	if _, logged := c.by(sample.KernelLog); past && logged && rank(a) == 1 && gap < pastSlack {
		return a.By != sample.ContainerExit || a.ExitCode == killedCode
	}
	switch a.By {
	case sample.ContainerExit, sample.WorkerLog:
		if cause == GPUMemory {
			return gap < dumpDelay && c.At().Sub(a.At) < echo
		}
		return gap < exitDelay && c.At().Sub(a.At) < slack
	case sample.GPULog:
		return cause == Crash && gap < slack
	case sample.ContainerOOM:
		if ended && a.At.Sub(exit.At) > echo/5 { // it is about the next run
			return false
		}
	}
	return gap < slack && (cause == Memory || cause == Crash && (!ended || exit.ExitCode == killedCode))
}

// gap is the time between an account and a case, where each can be a span.
func (c *Case) gap(a sample.Account) time.Duration {
	best := c.best()
	return max(0, begin(a).Sub(best.At), begin(best).Sub(a.At))
}

func begin(a sample.Account) time.Time {
	if a.Since.IsZero() {
		return a.At
	}
	return a.Since
}

// add keeps one account of each witness: the first, at the time of its last repeat.
func (c *Case) add(a sample.Account) {
	i := slices.IndexFunc(c.accounts, func(old sample.Account) bool { return old.By == a.By })
	switch {
	case i < 0:
		c.accounts = append(c.accounts, a)
	case a.By == sample.ContainerOOM, a.By == sample.GPULog && a.At.After(c.accounts[i].At):
		c.accounts[i].At = a.At
	}
}

func (c *Case) by(w sample.Witness) (sample.Account, bool) {
	for _, a := range c.accounts {
		if a.By == w {
			return a, true
		}
	}
	return sample.Account{}, false
}

// best is the account that knows the time most closely.
func (c *Case) best() sample.Account {
	return slices.MinFunc(c.accounts, func(a, b sample.Account) int { return cmp.Compare(a.At.Sub(begin(a)), b.At.Sub(begin(b))) })
}

func (c *Case) pid() (pid int) {
	for _, a := range c.accounts {
		pid = cmp.Or(pid, a.PID)
	}
	return pid
}

// At is when it happened, at the latest.
func (c *Case) At() time.Time { return c.best().At }

// Earliest is set where no witness knows when it happened: it was between then and At.
func (c *Case) Earliest() (time.Time, bool) {
	best := c.best()
	return best.Since, best.At.Sub(begin(best)) > 2*exitDelay
}

// Cause is the gravest that any witness gives. An exit code alone never proves a want of memory.
func (c *Case) Cause() Cause {
	cause := Crash
	exit, _ := c.by(sample.ContainerExit)
	for _, a := range c.accounts {
		switch {
		case a.By == sample.ContainerOOM && exit.ExitCode == killedCode:
			// After a quick restart it is only a hint, as the new run's cgroup has counted no kill.
			cause = Memory
		case a.Hint, a.By == sample.ContainerExit, a.By == sample.WorkerLog:
		case a.By == sample.GPULog:
			cause = max(cause, GPUMemory)
		default:
			cause = Memory
		}
	}
	return cause
}

// Certain is false where only a coincidence in time ties a kill to the server.
func (c *Case) Certain() bool {
	return c.Cause() != Memory || slices.ContainsFunc(c.accounts, func(a sample.Account) bool {
		return !slices.Contains([]sample.Witness{sample.HostCount, sample.ContainerExit, sample.WorkerLog, sample.GPULog}, a.By)
	})
}
