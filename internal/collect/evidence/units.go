package evidence

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/pause"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/probe/systemd"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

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
	g.askUnit(ctx, r.unit, 0, func(u systemd.Unit) {
		g.takeSetUp(r, u)
		restartedBeforeStart := u.Restarts > 0 && !u.Left.IsZero() && u.Left.Before(g.began)
		if restartedBeforeStart {
			g.keep(sample.Account{
				By: sample.UnitRestarted, Ref: g.stateRef(u), At: u.Left, Past: true, Subject: r.id,
				Lines: []string{fmt.Sprintf("%s ended by itself and was started again (NRestarts=%d)", r.unit.name, u.Restarts)},
			})
		}
	})
}

// askUnit runs `systemctl show` after a delay. If that fails, use is not called, and the report lacks the unit's details.
func (g *Gatherer) askUnit(ctx context.Context, which unit, delay time.Duration, use func(systemd.Unit)) {
	g.ask(ctx, func(limited context.Context) func() {
		pause.For(limited, delay)
		units, _ := systemd.Show(limited, which.name, which.user)
		return func() {
			for _, u := range units {
				use(u)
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
	g.askUnit(ctx, r.unit, delay, func(u systemd.Unit) {
		// In a Quadlet the unit's main process outlasts the server's by a moment.
		if u.Exited.IsZero() && delay == 0 && r.ContainerID != "" {
			g.askUnitEnd(ctx, r, askAgainAfter)
		}
		g.takeEnd(r, u)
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
		return
	}
	if u.Exited.After(g.began) {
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
