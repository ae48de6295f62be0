package evidence

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/pause"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/probe/oom"
	"llmtop/internal/probe/systemd"
	"llmtop/internal/sample"
	"llmtop/internal/text"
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

// unit is what systemd says of the unit of a run.
type unit struct {
	name      string
	user      bool
	oomPolicy string
	// settings are those that its command line and environment give.
	settings *sample.Settings
	// finished is set for a unit that has failed.
	finished time.Time
}

// canShow reports whether `systemctl show` can read the run's unit. It cannot read another user's.
func (r *run) canShow() bool {
	ours := strings.Contains(r.Group.Path, fmt.Sprintf("/user@%d.service/", os.Getuid()))
	anothers := r.unit.user && !ours
	return r.unit.name != "" && !anothers && systemd.Runs()
}

// askUnitSetUp reads the unit's environment, which any user may read, unlike that of its process.
func (g *Gatherer) askUnitSetUp(ctx context.Context, r *run) {
	if r.Owns {
		name, user := cgroup.UnitAbove(r.Group.Path)
		r.unit.name, r.unit.user = text.Clean(name), user
	}
	if !r.canShow() {
		return
	}
	name, user := r.unit.name, r.unit.user
	g.ask(ctx, func(limited context.Context) func() {
		units, _ := systemd.Show(limited, name, user) // without it the advice is less exact
		return func() {
			for _, u := range units {
				g.takeSetUp(r, u)
				if u.Restarts > 0 && !u.Left.IsZero() && u.Left.Before(g.began) {
					g.keep(sample.Account{
						By: sample.UnitRestarted, Ref: g.stateRef(u), At: u.Left, Past: true, Subject: r.id,
						Lines: []string{fmt.Sprintf("%s ended by itself and was started again (NRestarts=%d)", name, u.Restarts)},
					})
				}
			}
		}
	})
}

func (g *Gatherer) stateRef(u systemd.Unit) string {
	return fmt.Sprint(g.bootID, " ", text.Clean(u.Name), " ", u.LeftMicros)
}

// takeSetUp notes a unit's OOM policy and settings in a run. It returns the engine that the unit's command starts, or nil.
func (g *Gatherer) takeSetUp(r *run, u systemd.Unit) (engines.Engine, engines.Launch) {
	r.unit.oomPolicy = text.Clean(u.OOMPolicy)
	for _, engine := range g.Engines {
		launch, starts := engine.Launch(u.Args, u.Env)
		if starts && len(u.Args) > 0 {
			r.unit.settings = &launch.Settings
			return engine, launch
		}
	}
	return nil, engines.Launch{}
}

// askUnitEnd asks how a unit ended, where its journal is closed to us. systemd knows that only until it starts it again.
func (g *Gatherer) askUnitEnd(ctx context.Context, r *run, delay time.Duration) {
	ownJournal := r.unit.user && r.Log != nil && len(r.Log.Tail()) > 0
	if g.journal.open || ownJournal || !r.canShow() {
		return
	}
	name, user := r.unit.name, r.unit.user
	g.ask(ctx, func(limited context.Context) func() {
		pause.For(limited, delay)
		units, _ := systemd.Show(limited, name, user) // the end then has no exit code
		return func() {
			for _, u := range units {
				// In a Quadlet the unit's main process outlasts the server's by a moment.
				if u.Exited.IsZero() && delay == 0 && r.ContainerID != "" {
					g.askUnitEnd(ctx, r, askAgainAfter)
				}
				g.takeEnd(r, u)
			}
		}
	})
}

func (g *Gatherer) takeEnd(r *run, u systemd.Unit) {
	if u.Exited.IsZero() {
		return
	}
	name := text.Clean(u.Name)
	say := func(by sample.Witness, exitCode int, text string) {
		g.keep(sample.Account{
			By: by, Ref: g.stateRef(u), At: u.Exited, Past: u.Exited.Before(g.began), Subject: r.id,
			ExitCode: exitCode, Lines: []string{name + text},
		})
	}
	say(sample.UnitExit, u.ExitCode, fmt.Sprint(": its main process ended with the code ", u.ExitCode))
	switch u.Result {
	case "oom-kill":
		say(sample.UnitFailed, 0, " has the result oom-kill")
	case "timeout": // it was asked to stop, and killed when it did not
		say(sample.UnitStop, 0, " has the result timeout")
	}
}

// askFailedUnits finds the servers that died before the start, and stayed down.
func (g *Gatherer) askFailedUnits(ctx context.Context) {
	if !systemd.Runs() {
		return
	}
	g.ask(ctx, func(limited context.Context) func() {
		units, _ := systemd.Failed(limited) // then only the journal tells of them
		return func() {
			for _, u := range units {
				g.takeFailedUnit(u)
			}
		}
	})
}

func (g *Gatherer) takeFailedUnit(u systemd.Unit) {
	name := text.Clean(u.Name)
	found := run{unit: unit{name: name, finished: u.Exited}}
	engine, launch := g.takeSetUp(&found, u)
	if engine == nil {
		g.nameOomdsVictims(name, g.engineInContainer(u.Args))
	}
	if engine == nil || u.Exited.After(g.began) {
		return
	}
	r := g.newest(func(r *run) bool { return r.unit.name == name })
	if r == nil {
		r = g.newRun(Server{})
	}
	if len(r.Processes) == 0 {
		r.Server = Server{Engine: engine.Name(), Unit: name, Owns: true, Since: u.Started, Several: launch.Model == ""}
		r.unit, r.model = found.unit, launch.Model
	}
	if u.MemoryMax > 0 && r.limit == nil {
		r.limit = &sample.Limit{Bytes: u.MemoryMax, Of: "unit"}
	}
	if !g.journal.open {
		g.takeEnd(r, u)
	}
}

// nameOomdsVictims adds the engine that a unit ran to systemd-oomd's kills in it, as its line names no process.
func (g *Gatherer) nameOomdsVictims(unit, engine string) {
	for i, a := range g.unsent {
		if a.By == sample.Oomd && a.Unit == unit {
			g.unsent[i].Engine = engine
		}
	}
}

// engineInContainer is the one that a `podman run` command starts, by its program or else its image. It is empty for any other command.
func (g *Gatherer) engineInContainer(args []string) string {
	if len(args) == 0 || path.Base(args[0]) != "podman" {
		return ""
	}
	byImage := ""
	for i, arg := range args {
		for _, engine := range g.Engines {
			if _, starts := engine.Launch(args[i:], nil); starts {
				return engine.Name()
			}
		}
		if imageName().MatchString(arg) {
			byImage = cmp.Or(byImage, engines.Named(g.Engines, arg))
		}
	}
	return byImage
}

// imageName fits docker.io/ollama/ollama:latest, and no flag, variable, path or volume.
var imageName = text.Pattern(`^\w[\w.-]*(?::\d+)?(?:/[\w.-]+)+(?:[:@][\w.:@-]+)?$`)
