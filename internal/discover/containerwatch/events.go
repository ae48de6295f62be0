package containerwatch

import (
	"context"
	"slices"
	"syscall"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/probe/containers"
	"llmtop/internal/sample"
)

func (d *daemon) listen(ctx context.Context) {
	events, since := make(chan containers.Event), d.cursor
	d.workers.Go(func() {
		defer crash.Guard()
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

// hear takes an event. One that is not live has been overtaken by a reading of its container.
func (d *daemon) hear(ctx context.Context, e containers.Event, live bool) {
	d.cursor = e.At
	c := d.watcher.get(e.ID)
	switch e.Action {
	case containers.Kill:
		// Other signals, such as HUP, ask for something else.
		if slices.Contains([]syscall.Signal{0, syscall.SIGKILL, syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT}, syscall.Signal(e.Signal)) {
			d.stopping[e.ID] = true
		}
	case containers.OOM:
		d.watcher.report(Report{Container: d.subject(c, e), Account: sample.Account{By: sample.ContainerOOM, At: e.At}})
	case containers.Die:
		d.hearEnd(ctx, c, e, live)
	case containers.Destroy:
		d.forget(e.ID)
	default:
		if e.Action == containers.Start {
			delete(d.stopping, e.ID)
		}
		if live {
			d.read(ctx, e.ID, false)
		}
	}
}

func (d *daemon) hearEnd(ctx context.Context, c *Container, e containers.Event, live bool) {
	asked := d.stopping[e.ID]
	delete(d.stopping, e.ID)
	logged, done := context.WithTimeout(ctx, logTime)
	if !asked && sample.Failure(e.ExitCode) {
		d.watcher.report(Report{d.subject(c, e), sample.Account{By: sample.ContainerExit, At: e.At, ExitCode: e.ExitCode}, logged.Done()})
	}
	if live && c != nil {
		if c = d.read(ctx, e.ID, true); !asked {
			d.reportState(c)
		}
	}
	// The log of one that runs again has no end to wait for.
	if t := d.tails[e.ID]; t != nil && !t.newest.Started.After(e.At) {
		context.AfterFunc(t.newest.ctx, done)
	} else {
		done()
	}
}

func (d *daemon) subject(c *Container, e containers.Event) *Container {
	if c != nil {
		return c
	}
	return &Container{Container: containers.Container{ID: e.ID, Name: sample.Clean(e.Name), Image: e.Image}, Daemon: d.api}
}

// reportState tells of a kill that only the container's state may still show.
func (d *daemon) reportState(c *Container) {
	if !c.OOMKilled || !c.Finished.IsZero() && d.ended[c.ID].Equal(c.Finished) {
		return
	}
	d.ended[c.ID] = c.Finished
	a := sample.Account{By: sample.ContainerState, Since: c.Started, At: c.Finished}
	switch {
	// Older daemons keep the flag over a restart, and newer ones raise it for a child's kill.
	case c.Running && c.Restarts > 0 && !d.api.ClearsOOMKilled():
		a.Since = time.Time{}
	case c.Running:
		a.At, a.Worker = time.Now(), true
	case c.ExitCode == 128+9 && c.Engine != nil && c.Launch.File != "": // it has no child that could have been the one
		a.Since = time.Time{}
	}
	d.watcher.report(Report{Container: c, Account: a})
}
