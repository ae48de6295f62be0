// Package notify runs the user's command for each event, away from the monitor's loop.
package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"sync/atomic"
	"time"

	"llmtop/internal/child"
	"llmtop/internal/crash"
	"llmtop/internal/monitor"
	"llmtop/internal/text"
)

const (
	// backlog is how many events can wait for a slow command.
	backlog = 64
	// timeLimit ends a command that hangs, so that the next event gets its turn.
	timeLimit = 30 * time.Second
	// grace is how long the events that wait can delay llmtop's end.
	grace = 2 * time.Second
)

// Command runs a program once for each event, in order, with the event as a
// line of JSON on its stdin. Nothing of an event reaches its arguments.
type Command struct {
	args    []string
	since   time.Time
	report  func(error)
	limit   time.Duration
	queue   chan monitor.Event
	dropped atomic.Int64
	stop    context.CancelFunc
	done    chan struct{}
}

// Start takes a command in shell quoting. It leaves out events from before since,
// as each run would tell of them again, and passes the command's failures to report.
func Start(command string, since time.Time, report func(error)) (*Command, error) {
	args, err := child.Split(command)
	if err != nil {
		return nil, err
	}
	if _, err := exec.LookPath(args[0]); err != nil {
		return nil, fmt.Errorf("cannot run %q: %w", args[0], errors.Unwrap(err))
	}
	ctx, stop := context.WithCancel(context.Background())
	c := &Command{
		args: args, since: since, report: report, limit: timeLimit,
		queue: make(chan monitor.Event, backlog), stop: stop, done: make(chan struct{}),
	}
	crash.Go(func() {
		c.work(ctx)
	})
	return c, nil
}

// Add never waits. It leaves out an event that comes again, unless that is for another restart.
// When the backlog is full, the oldest event is dropped.
func (c *Command) Add(s monitor.Snapshot) {
	for _, event := range s.Events {
		traced := event.PostMortem != nil && event.PostMortem.Past
		oldNews := traced || event.Time.Before(c.since) || event.Was != nil
		if oldNews && !event.RestartedAgain() {
			continue
		}
		for queued := false; !queued; {
			select {
			case c.queue <- event:
				queued = true
			default:
				c.dropOldest()
			}
		}
	}
}

func (c *Command) dropOldest() {
	select {
	case <-c.queue:
		c.dropped.Add(1)
	default:
	}
}

// Close gives the events that wait a moment, and leaves nothing running. No Add may follow.
func (c *Command) Close() {
	close(c.queue)
	timer := time.AfterFunc(grace, c.stop)
	<-c.done
	timer.Stop()
	c.stop()
}

func (c *Command) work(ctx context.Context) {
	defer close(c.done)
	for event := range c.queue {
		if ctx.Err() != nil {
			return
		}
		if n := c.dropped.Swap(0); n > 0 {
			c.report(fmt.Errorf("%s is too slow: %d events were left out", c.args[0], n))
		}
		if err := c.run(ctx, event); err != nil {
			c.report(fmt.Errorf("%s failed on a %s event: %w", c.args[0], event.Kind, err))
		}
	}
}

func (c *Command) run(ctx context.Context, event monitor.Event) error {
	line, err := json.Marshal(event)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.limit)
	defer cancel()
	var said head
	cmd := child.Command(ctx, c.args[0], c.args[1:]...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(append(line, '\n')), &said
	err = cmd.Run()
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("stopped after %s", c.limit)
	case ctx.Err() != nil:
		return errors.New("stopped, as llmtop ends")
	case len(said) > 0:
		return fmt.Errorf("%w: %s", err, text.Scrub(string(said)))
	}
	return err
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), 1<<10-len(*h))]...)
	return len(p), nil
}
