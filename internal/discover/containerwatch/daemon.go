package containerwatch

import (
	"context"
	"slices"
	"strings"
	"time"

	"llmtop/internal/collect/logbook"
	"llmtop/internal/crash"
	"llmtop/internal/engines"
	"llmtop/internal/pause"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/probe/containers"
	"llmtop/internal/text"
)

const (
	lookAgain  = 10 * time.Second
	retryAfter = 2 * time.Second
	// scriptTime is how long a container's start-up script is given to start its server.
	scriptTime = 3 * time.Second
	// maxStopped is how many stopped containers are inspected for how they ended, the newest first.
	maxStopped = 30
	tailLines  = 400
)

// daemon follows one daemon. Its own goroutine owns all but problem and synced.
type daemon struct {
	watcher *Watcher
	host    containers.Host
	api     *containers.Daemon
	wants   chan string
	tried   func()

	problem string
	synced  bool

	// sees is set once the processes of one of its containers were found among ours.
	sees bool
	// cursor is the time of the last event heard, on the daemon's clock.
	cursor time.Time
	// onlyLimits is nil until the daemon has said what its oom events mean.
	onlyLimits *bool
	// ended has the last known time at which each container stopped.
	ended   map[string]time.Time
	tails   map[string]*tail
	workers crash.Group
}

func (d *daemon) run(ctx context.Context) {
	defer d.tried()
	var err error
	d.api, err = containers.Open(d.host)
	if err != nil {
		d.setState(err)
		return
	}
	defer d.api.Close()
	defer d.workers.Wait()
	d.ended, d.tails = map[string]time.Time{}, map[string]*tail{}
	for delay := retryAfter; ; {
		err := d.sync(ctx)
		d.setState(err)
		d.tried()
		if err == nil {
			d.listen(ctx)
		}
		// Retry a daemon that just answered soon, as it is probably restarting. Back off from one that is absent.
		delay = min(2*delay, lookAgain/2)
		if err == nil {
			delay = retryAfter / 4
		}
		if !pause.For(ctx, delay) {
			return
		}
	}
}

func (d *daemon) setState(err error) {
	problem := ""
	if err != nil {
		problem = text.Scrub(d.host.Explain(err))
	}
	d.watcher.mu.Lock()
	changed := problem != d.problem || err == nil
	d.problem, d.synced = problem, err == nil
	d.watcher.mu.Unlock()
	if changed {
		d.watcher.Changed()
	}
}

// sync reads the containers as they are now, and what happened to them while we did not listen.
func (d *daemon) sync(ctx context.Context) error {
	if _, err := d.api.Ping(ctx); err != nil {
		return err
	}
	now := time.Now()
	list, err := d.api.List(ctx)
	if err != nil {
		return err
	}
	stopped := 0
	var others []string
	for _, s := range list {
		engine, _ := d.watcher.recognise(strings.Fields(s.Command), nil)
		asked := d.watcher.asked(s.ID, s.Name) || d.watcher.get(s.ID) != nil
		heldServer := engine != nil || engines.Named(d.watcher.Engines, s.Image) != ""
		switch {
		case asked, engine != nil && s.Running:
			d.read(ctx, s.ID, true)
		case s.Running:
			others = append(others, s.ID)
		case heldServer && stopped < maxStopped:
			stopped++
			d.read(ctx, s.ID, true)
		}
	}
	// A daemon whose clock is behind ours would wait for "now".
	short, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = d.api.Events(short, d.cursor, now, func(e containers.Event) { d.hear(ctx, e, false) }) // listen takes up from the cursor
	for _, c := range d.watcher.Containers() {
		if c.Daemon != d.api {
			continue
		}
		d.reportState(ctx, c)
		if !slices.ContainsFunc(list, func(s containers.Summary) bool { return s.ID == c.ID }) {
			d.forget(c.ID)
		} else if t := d.tails[c.ID]; t != nil {
			t.catchUp(short)
		}
	}
	// If one container's processes are visible here, all are, and the process table finds their servers.
	// Otherwise the daemon must be asked what runs in each.
	if len(others) > 0 && !d.sees && !d.visible(ctx, others[0]) {
		d.workers.Go(func() {
			d.search(ctx, 0, others...)
		})
	}
	return nil
}

func (d *daemon) visible(ctx context.Context, id string) bool {
	c, err := d.api.Inspect(ctx, id)
	return err == nil && visible(c)
}

func visible(c containers.Container) bool {
	return c.Running && cgroup.ContainerID(cgroup.Machine().Of(c.PID).Path) == c.ID
}

// read brings a container's reading up to date. Unless it is wanted, it is tracked only if it holds a server.
func (d *daemon) read(ctx context.Context, id string, wanted bool) *Container {
	old := d.watcher.get(id)
	found, err := d.api.Inspect(ctx, id)
	anothers := old != nil && old.Daemon != d.api
	if err != nil || anothers {
		return old
	}
	c := &Container{Container: found, Daemon: d.api, Visible: visible(found)}
	d.sees = d.sees || c.Visible
	if c.Running {
		c.Visible = d.sees // it may have ended since the daemon answered
	}
	c.Name = text.Clean(c.Name)
	c.Engine, c.Launch = d.watcher.recognise(c.Args, c.Env)
	wanted = wanted || old != nil || d.watcher.asked(id, c.Name)
	switch {
	case c.Engine != nil:
	case wanted && old != nil && old.Engine != nil:
		c.Engine, c.Launch = old.Engine, old.Launch
	case wanted:
		c.Engine, c.Launch = d.inside(ctx, id, c.Env)
	default:
		if c.Running && !c.Visible {
			d.workers.Go(func() {
				d.search(ctx, scriptTime, id)
			})
		}
		return nil
	}
	if old != nil {
		c.Log = old.Log
	} else {
		c.Log = logbook.New(d.watcher.Engines, d.watcher.Alarm)
	}
	d.follow(ctx, c)
	d.watcher.put(id, c)
	return c
}

func (d *daemon) forget(id string) {
	if t := d.tails[id]; t != nil {
		t.drop()
	}
	delete(d.tails, id)
	delete(d.ended, id)
	if d.watcher.get(id) != nil {
		d.watcher.put(id, nil)
	}
}
