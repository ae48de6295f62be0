package containerwatch

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"llmtop/internal/pause"
	"llmtop/internal/probe/containers"
)

const (
	// lastLines is how long an outdated stream may go on before it is closed. Docker can leave it open for ever.
	lastLines = 250 * time.Millisecond
	// logTime is the longest that the report of a death waits for the log's last lines.
	logTime = 3 * time.Second
	// After a flood only so many lines are asked for, since Podman counts a line of any length as one.
	linesAfterFlood = 40
)

// tail is the reading of one container's log.
type tail struct {
	// again holds the next stream, to be opened when the current one ends.
	again  chan stream
	newest stream
	// heard is when the last line came, in nanoseconds.
	heard atomic.Int64
}

// stream is the reading of a log for one reading of its container. Its ctx ends once it has nothing more to bring.
type stream struct {
	containers.Container
	ctx context.Context
	end context.CancelFunc
}

// follow reads a container's log from where it was left, and on while it runs.
func (d *daemon) follow(ctx context.Context, c *Container) {
	if c.Started.IsZero() {
		return
	}
	next := stream{Container: c.Container}
	next.ctx, next.end = context.WithCancel(ctx)
	t := d.tails[c.ID]
	if t == nil {
		t = &tail{again: make(chan stream, 1)}
		t.heard.Store(time.Now().UnixNano())
		d.tails[c.ID] = t
		d.workers.Go(func() {
			t.run(ctx, c)
		})
	} else {
		time.AfterFunc(lastLines, t.newest.end)
	}
	select {
	case <-t.again:
	default:
	}
	t.newest = next
	t.again <- next
}

// drop ends the reading of a removed container's log.
func (t *tail) drop() {
	time.AfterFunc(lastLines, t.newest.end)
	close(t.again)
}

// position is where to resume a log: a timestamp, and how many lines with that timestamp were read.
type position struct {
	at   time.Time
	read int
}

// after is the position that follows a line with this time.
func (p position) after(at time.Time) position {
	switch {
	case at.Nanosecond() != 0: // all pieces of a long line share its time
		return position{at: at.Add(time.Nanosecond)}
	case at.Equal(p.at): // Podman gives whole seconds, so more lines can come with this time
		return position{at, p.read + 1}
	}
	return position{at, 1}
}

func (t *tail) run(ctx context.Context, c *Container) {
	var (
		s     stream
		next  position
		retry <-chan time.Time
		lines = tailLines
	)
	for {
		select {
		case <-ctx.Done():
			return
		case newer, open := <-t.again:
			if !open {
				return
			}
			s = newer
		case <-retry:
		}
		asked := next
		err := c.Daemon.Logs(s.ctx, s.Container, asked.at, lines, func(at time.Time, line string) {
			if asked.read > 0 && at.Equal(asked.at) {
				asked.read--
				return
			}
			next = next.after(at)
			c.Log.Add(at, line)
			t.heard.Store(time.Now().UnixNano())
		})
		retry, lines = nil, tailLines
		switch {
		case errors.Is(err, containers.ErrFlood):
			// Podman 4.3 gives whole seconds, so only the next second gets past a flood.
			nextSecond := asked.at.Truncate(time.Second).Add(time.Second)
			if next.at.Before(nextSecond) {
				next = position{at: nextSecond}
			}
			retry, lines = time.After(2*retryAfter), linesAfterFlood
		case !s.Running || s.ctx.Err() != nil:
			s.end()
		case err == nil: // Docker can end the stream as it rotates the log
			retry = time.After(retryAfter)
		default: // as from a log driver that keeps nothing
			retry = time.After(time.Minute)
		}
	}
}

// catchUp waits for the log's old lines to arrive. Nothing marks their end, so it waits for a pause.
func (t *tail) catchUp(ctx context.Context) {
	const silence = 80 * time.Millisecond
	for time.Since(time.Unix(0, t.heard.Load())) < silence && ctx.Err() == nil {
		pause.For(ctx, silence/4)
	}
}
