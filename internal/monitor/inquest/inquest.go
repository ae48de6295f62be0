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
	case sample.ContainerOOM, sample.ContainerExit, sample.UnitExit:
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
