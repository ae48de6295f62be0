package containerwatch

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"llmtop/internal/probe/containers"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

func (d *daemon) listen(ctx context.Context) {
	events, since := make(chan containers.Event), d.cursor
	d.workers.Go(func() {
		defer close(events)
		// A broken stream is a daemon that restarts; the next sync says what is wrong, if anything is.
		_ = d.api.Events(ctx, since, time.Time{}, func(e containers.Event) { events <- e })
	})
	for {
		select {
		case id := <-d.wants:
			if c := d.watcher.get(id); c == nil {
				d.read(ctx, id, true)
			}
		case e, ok := <-events:
			if !ok {
				return
			}
			d.hear(ctx, e, true)
		}
	}
}

// hear handles an event. If live is false, it is a past event, and its container has been inspected since.
func (d *daemon) hear(ctx context.Context, e containers.Event, live bool) {
	d.cursor = e.At
	c := d.watcher.get(e.ID)
	switch e.Action {
	case containers.Kill, containers.Stop:
		// Other signals, such as HUP, do not ask the container to stop.
		ending := []syscall.Signal{0, syscall.SIGKILL, syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT}
		if slices.Contains(ending, syscall.Signal(e.Signal)) {
			d.watcher.report(d.reportOf(c, e, sample.ContainerStop))
		}
	case containers.OOM:
		r := d.reportOf(c, e, sample.ContainerOOM)
		r.Account.AtLimit = d.countsOnlyLimits(ctx)
		d.watcher.report(r)
	case containers.Die:
		d.hearEnd(ctx, c, e, live)
	case containers.Destroy:
		d.forget(e.ID)
	default:
		if live {
			c = d.read(ctx, e.ID, false)
		}
		if e.Action == containers.Start && c != nil {
			d.watcher.report(d.reportOf(c, e, sample.ContainerStart))
		}
	}
}

func (d *daemon) hearEnd(ctx context.Context, c *Container, e containers.Event, live bool) {
	logged, done := context.WithTimeout(ctx, logTime)
	r := d.reportOf(c, e, sample.ContainerExit)
	r.Account.ExitCode = e.ExitCode
	r.Logged = logged.Done()
	d.watcher.report(r)
	if live && c != nil {
		d.reportState(ctx, d.read(ctx, e.ID, true))
	}
	// The log of one that runs again has no end to wait for.
	t := d.tails[e.ID]
	if t != nil && !t.newest.Started.After(e.At) {
		context.AfterFunc(t.newest.ctx, done)
	} else {
		done()
	}
}

// reportOf is an event as it was said. C is nil for a container that is not tracked.
func (d *daemon) reportOf(c *Container, e containers.Event, by sample.Witness) Report {
	if c == nil {
		c = &Container{Container: containers.Container{ID: e.ID, Name: text.Clean(e.Name), Image: e.Image}, Daemon: d.api}
	}
	return Report{Container: c, Account: sample.Account{By: by, At: e.At, ContainerID: c.ID, Ref: fmt.Sprint(c.ID, " ", e.At.UnixNano())}}
}

// reportState tells of a kill that only the container's state may still show.
func (d *daemon) reportState(ctx context.Context, c *Container) {
	told := !c.Finished.IsZero() && d.ended[c.ID].Equal(c.Finished)
	if !c.OOMKilled || told {
		return
	}
	d.ended[c.ID] = c.Finished
	a := sample.Account{
		By: sample.ContainerState, ContainerID: c.ID, Ref: fmt.Sprint(c.ID, " ", c.Started.UnixNano()),
		Since: c.Started, At: c.Finished, ExitCode: c.ExitCode, AtLimit: d.countsOnlyLimits(ctx),
	}
	// Older daemons keep the flag over a restart, and newer ones raise it for a child's kill.
	switch {
	case c.Running && c.Restarts > 0 && !d.api.ClearsOOMKilled():
		a.Since = time.Time{}
	case c.Running:
		a.At, a.Worker = time.Now(), true
	}
	d.watcher.report(Report{Container: c, Account: a})
}

// countsOnlyLimits asks the daemon once, at its first kill.
func (d *daemon) countsOnlyLimits(ctx context.Context) bool {
	if d.onlyLimits == nil {
		only, err := d.api.CountsOnlyLimits(ctx)
		if err != nil {
			return false
		}
		d.onlyLimits = &only
	}
	return *d.onlyLimits
}
