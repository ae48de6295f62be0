package evidence

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"llmtop/internal/pause"
	"llmtop/internal/probe/oom"
	"llmtop/internal/sample"
)

const (
	// A machine is at its slowest just after it ran out of memory.
	answerTime = 30 * time.Second
	// The journal is searched this far back for earlier kills, and this far for a recent one.
	pastReach   = 30 * 24 * time.Hour
	recentReach = time.Minute
	// A source that had nothing yet is asked again after this, so many times.
	askAgainAfter = 1500 * time.Millisecond
	maxAsks       = 3
)

// ask runs a question to a slow source on another goroutine. Run then calls the function that the question returns.
// Unlike a background.Job, the answer wakes Run, and a death cannot wait for the next round.
func (g *Gatherer) ask(ctx context.Context, question func(context.Context) (use func())) {
	g.awaited++
	g.workers.Go(func() {
		limited, cancel := context.WithTimeout(ctx, answerTime)
		defer cancel()
		use := question(limited)
		select {
		case g.answers <- use:
		case <-ctx.Done():
		}
	})
}

// journal is what is known of systemd's journal, and of our readings of it.
type journal struct {
	// open is set once we have read any line in it, and hasKernel once we have read one of the kernel's.
	open, hasKernel bool
	// asking is set during a reading, and again if another is needed after it.
	asking, again bool
	// taken has the times of the accounts already kept, since readings overlap.
	taken map[string]time.Time
	// lastKill is the time of the kernel's last kill in it, and askedFor when a reading was last requested.
	lastKill, askedFor time.Time
}

func (g *Gatherer) askJournalOfPast(ctx context.Context) {
	g.ask(ctx, func(limited context.Context) func() {
		answer, _ := oom.ReadJournal(limited, g.began.Add(-pastReach), oom.Sources{Kernel: true}) // doctor tells of one that cannot be read
		return func() {
			g.takeJournal(answer)
			// If the journal is readable, systemctl is needed only after a kill, to learn what ran in the unit.
			anyKill := slices.ContainsFunc(answer.Accounts, func(a oom.Logged) bool { return a.By != sample.UnitExit })
			needsUnits := anyKill || !answer.Open
			if g.All && needsUnits {
				g.askFailedUnits(ctx)
			}
		}
	})
}

// askJournal asks for the last minute's lines. It asks again while one that is due is missing.
func (g *Gatherer) askJournal(ctx context.Context, delay time.Duration, asks int) {
	j := &g.journal
	if j.asking {
		j.again = true
		return
	}
	j.asking, j.again = true, false
	also := oom.Sources{Kernel: g.machine.ring == nil, Podman: slices.ContainsFunc(g.runs, (*run).inClosedPodman)}
	g.ask(ctx, func(limited context.Context) func() {
		pause.For(limited, delay)
		answer, _ := oom.ReadJournal(limited, time.Now().Add(-recentReach), also) // as above
		return func() {
			j.asking = false
			g.takeJournal(answer)
			switch {
			case j.again:
				g.askJournal(ctx, 0, 1)
			case asks < maxAsks && g.journalIsBehind():
				g.askJournal(ctx, askAgainAfter, asks+1)
			}
		}
	})
}

// journalIsBehind reports whether it lacks the kernel's line on a kill that was counted, or Podman's on a container that ended.
func (g *Gatherer) journalIsBehind() bool {
	missing := func(happened, lastLine time.Time) bool {
		return time.Since(happened) < recentReach && happened.Sub(lastLine) > 2*longestSleep
	}
	j := &g.journal
	if g.machine.ring == nil && j.hasKernel && missing(g.machine.rose, j.lastKill) {
		return true
	}
	return j.hasKernel && slices.ContainsFunc(g.runs, func(r *run) bool {
		return r.inClosedPodman() && len(r.alive) == 0 && missing(r.mainAlive, r.lastLine)
	})
}

// inClosedPodman reports whether only Podman's events in the journal can tell how the run ends.
func (r *run) inClosedPodman() bool {
	return strings.Contains(r.Group.Path, "libpod") && r.container == nil && r.unit.name == ""
}

func (g *Gatherer) takeJournal(answer oom.Journal) {
	j := &g.journal
	j.open, j.hasKernel = j.open || answer.Open, j.hasKernel || answer.HasKernel
	maps.DeleteFunc(j.taken, func(_ string, at time.Time) bool { return time.Since(at) >= recentReach+2*answerTime })
	for _, logged := range answer.Accounts {
		a := g.annotate(logged.Account, logged.Boot)
		key := fmt.Sprint(a.By, a.Ref, a.At.UnixMicro())
		if _, repeated := j.taken[key]; repeated {
			continue
		}
		j.taken[key] = a.At
		if a.By == sample.KernelLog {
			j.lastKill = a.At
		}
		a.Past = a.At.Before(g.began)
		r := g.newest(func(r *run) bool { return r.ContainerID == a.ContainerID && r.inClosedPodman() })
		if r != nil && a.By != sample.ContainerStart {
			r.lastLine = a.At
		}
		// Of any other container, Podman's socket or systemd tells the same.
		fromPodman := slices.Contains([]sample.Witness{sample.ContainerStart, sample.ContainerStop, sample.ContainerExit}, a.By)
		if r != nil || !fromPodman {
			g.keep(a)
		}
	}
}
