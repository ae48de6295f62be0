package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/sample/stream"
	"llmtop/internal/text"
)

// ErrDown is the error of a call that the link could not carry to its end.
var ErrDown = errors.New("the link is down")

// WaitUp waits until the link is up, and is false if ctx ends first.
func (l *Link) WaitUp(ctx context.Context) bool {
	l.mu.Lock()
	up := l.up
	l.mu.Unlock()
	select {
	case <-up:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// WaitDown waits until the link is down, or ctx ends.
func (l *Link) WaitDown(ctx context.Context) {
	if n := l.current(ctx); n != nil {
		select {
		case <-n.dropped:
		case <-ctx.Done():
		}
	}
}

// Skew is what is added to the far machine's times to put them on this one's clock.
func (l *Link) Skew(ctx context.Context) time.Duration {
	n := l.current(ctx)
	if n == nil {
		return 0
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.skew
}

// current waits for the first attempt to connect, and returns the connection: nil while the link is down.
func (l *Link) current(ctx context.Context) *line {
	select {
	case <-l.settled:
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.line
}

// Call runs the action that the agent has under name. When ctx ends it cancels
// the action, and still waits for its result. Times in progress and in the result
// are by this machine's clock. progress must not block.
func Call[Request, Progress, Result any](ctx context.Context, l *Link, name string, ask Request, progress func(Progress)) (result Result, err error) {
	body, err := json.Marshal(ask)
	if err != nil {
		return result, err
	}
	n := l.current(ctx)
	if n == nil {
		return result, fmt.Errorf("%s: %w", l.Name, ErrDown)
	}
	done := make(chan reply, 1)
	n.mu.Lock()
	n.lastID++
	id, skew := n.lastID, n.skew
	n.calls[id] = func(r reply) {
		var p Progress
		if r.Done {
			select {
			case done <- r:
			default:
			}
		} else if progress != nil && json.Unmarshal(r.Body, &p) == nil {
			adopt(&p, skew)
			progress(p)
		}
	}
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.calls, id)
	}()

	n.send(request{ID: id, Call: name, Body: body})
	defer context.AfterFunc(ctx, crash.Guard(func() { n.send(request{ID: id, Cancel: true}) }))()
	select {
	case <-n.dropped:
		return result, fmt.Errorf("%s: %w", l.Name, ErrDown)
	case r := <-done:
		if r.Body != nil {
			err = json.Unmarshal(r.Body, &result)
			if err != nil {
				err = fmt.Errorf("the answer from %s is not understood, %s: %w", l.Name, upgrade, err)
			}
			adopt(&result, skew)
		}
		switch {
		case r.Error != "" && ctx.Err() != nil:
			err = ctx.Err()
		case r.Error != "":
			err = errors.New(text.Clean(r.Error))
		}
		return result, err
	}
}

// adopt cleans the text in a value from the far machine, and moves its times to this machine's clock.
func adopt(p any, skew time.Duration) {
	stream.CleanAll(p)
	if skew != 0 {
		stream.ShiftAll(p, skew)
	}
}
