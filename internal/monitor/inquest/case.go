package inquest

import (
	"cmp"
	"slices"
	"time"

	"llmtop/internal/sample"
)

// Case is one death.
type Case struct {
	accounts []sample.Account
	told     Cause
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
	exit, ended := c.exit()
	switch after := a.At.Sub(said.At); a.By {
	case sample.KernelLog, sample.Earlyoom:
		return a.PID == said.PID && after.Abs() < 24*time.Hour
	case sample.ContainerOOM:
		return after.Abs() < echo && (!ended || a.At.Sub(exit.At) < echo/5)
	case sample.GPULog:
		return after.Abs() < retryDelay && (!ended || a.At.Before(exit.At))
	case sample.WorkerLog, sample.Oomd:
		return after.Abs() < echo
	case sample.ContainerExit, sample.UnitExit:
		return after.Abs() < echo/10
	}
	return false
}

func (c *Case) accepts(a sample.Account, gap time.Duration, past bool) bool {
	cause := c.Cause()
	if _, said := c.by(a.By); said || a.PID != 0 && c.pid() != 0 && a.PID != c.pid() {
		return false
	}
	exit, ended := c.exit()
	if _, logged := c.by(sample.KernelLog); past && logged && rank(a) == 1 && gap < pastSlack {
		return !a.By.TellsExit() || a.ExitCode == killedCode
	}
	switch a.By {
	case sample.ContainerExit, sample.UnitExit, sample.WorkerLog:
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
	// A span that only begins at an exit is that of the next run.
	return gap < slack && (cause == Memory || cause == Crash && (!ended || exit.ExitCode == killedCode && a.At.Sub(exit.At) < exitDelay))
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

// exit is the account that has the server's exit code.
func (c *Case) exit() (sample.Account, bool) {
	if a, ok := c.by(sample.ContainerExit); ok {
		return a, true
	}
	return c.by(sample.UnitExit)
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
	exit, _ := c.exit()
	for _, a := range c.accounts {
		switch {
		case a.By == sample.ContainerOOM && exit.ExitCode == killedCode:
			// After a quick restart it is only a hint, as the new run's cgroup has counted no kill.
			cause = Memory
		case a.Hint, a.By.TellsExit(), a.By == sample.WorkerLog:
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
		return !a.By.TellsExit() && !slices.Contains([]sample.Witness{sample.HostCount, sample.WorkerLog, sample.GPULog}, a.By)
	})
}
