package fleet

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/pause"
	"llmtop/internal/probe/containers"
)

// tail is the reading of one container's log.
type tail struct {
	stop context.CancelFunc
	// again has the newest reading of the container, for when its stream ends.
	again chan containers.Container
	// heard is when the last line came, in nanoseconds.
	heard atomic.Int64
}

// follow reads a container's log from where it was left, and on while it runs.
func (d *daemon) follow(ctx context.Context, c *Container) {
	if c.Started.IsZero() {
		return
	}
	t := d.tails[c.ID]
	if t == nil {
		t = &tail{again: make(chan containers.Container, 1)}
		t.heard.Store(time.Now().UnixNano())
		ctx, t.stop = context.WithCancel(ctx)
		d.tails[c.ID] = t
		d.workers.Go(func() {
			defer crash.Guard()
			t.run(ctx, c)
		})
	}
	select {
	case <-t.again:
	default:
	}
	t.again <- c.Container
}

func (t *tail) run(ctx context.Context, c *Container) {
	var last time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-t.again:
			for flood := true; flood; {
				// A log driver that keeps nothing gives an error, and there is no more to do about it.
				err := c.Daemon.Logs(ctx, now, last, tailLines, func(at time.Time, line string) {
					last = at
					c.Log.Add(at, line)
					t.heard.Store(time.Now().UnixNano())
				})
				flood = errors.Is(err, containers.ErrFlood) && pause.For(ctx, 2*retryAfter)
			}
		}
	}
}

// catchUp waits until the lines from before we began have come, which nothing marks but a silence.
func (t *tail) catchUp(ctx context.Context) {
	const silence = 80 * time.Millisecond
	for time.Since(time.Unix(0, t.heard.Load())) < silence && ctx.Err() == nil {
		pause.For(ctx, silence/4)
	}
}
