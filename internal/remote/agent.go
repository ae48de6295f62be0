package remote

import (
	"compress/flate"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/sample"
)

// Handler carries out one kind of call on the agent's machine.
type Handler func(ctx context.Context, body json.RawMessage, progress func(json.RawMessage)) (json.RawMessage, error)

// Handle makes a Handler of an action, the far end of Call.
func Handle[Request, Progress, Result any](action func(context.Context, Request, func(Progress)) (Result, error)) Handler {
	return func(ctx context.Context, body json.RawMessage, progress func(json.RawMessage)) (json.RawMessage, error) {
		var request Request
		if err := json.Unmarshal(body, &request); err != nil {
			return nil, fmt.Errorf("the request is not understood there, %s: %w", upgrade, err)
		}
		result, err := action(ctx, request, func(p Progress) {
			if body, err := json.Marshal(p); err == nil {
				progress(body)
			}
		})
		// An action that fails can still have a result, as a cancelled sweep has.
		body, bodyErr := json.Marshal(result)
		if err == nil {
			err = bodyErr
		}
		return body, err
	}
}

// Agent is the far end of a Link.
type Agent struct {
	Version string
	// Local is set where the link stays on this machine, and is not worth compressing.
	Local bool
	// Begin prepares to watch the machine. It returns the calls that it takes, and
	// run, which gives samples to emit until ctx ends.
	Begin func(hello Hello, emit func(sample.Sample)) (run func(context.Context), calls map[string]Handler, err error)
}

// Serve talks to a Link until in ends or falls silent, and stops all that it began.
func (a Agent) Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	if _, err := fmt.Fprintf(out, "\n%sagent %s %s\n", marker, protocol, a.Version); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	s := &serving{ctx: ctx, replies: make(chan reply, 256), cancels: map[int64]func(){}}
	defer s.work.Wait()
	defer stop()
	requests := make(chan request)
	crash.Go(func() {
		defer stop()
		_ = eachLine(in, func(r request) {
			select {
			case requests <- r:
			case <-ctx.Done():
			}
		})
	})
	crash.Go(func() {
		defer stop()
		s.write(out, a.Local)
	})

	// The hello can be late: the user may still be typing passwords for other machines.
	silence := time.AfterFunc(5*time.Minute, stop)
	defer silence.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case r := <-requests:
			silence.Reset(agentTimeout)
			if err := s.answer(a, r); err != nil {
				return err
			}
		}
	}
}

type serving struct {
	ctx     context.Context
	replies chan reply
	work    crash.Group
	calls   map[string]Handler

	mu      sync.Mutex
	cancels map[int64]func()
}

func (s *serving) send(r reply) {
	select {
	case s.replies <- r:
	case <-s.ctx.Done():
	}
}

func (s *serving) answer(a Agent, r request) error {
	if r.Ping != 0 {
		select {
		case s.replies <- reply{Pong: r.Ping, Clock: time.Now()}:
		default: // a slow link is busy with samples, which show as well that it lives
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case r.Hello != nil && s.calls == nil:
		run, calls, err := a.Begin(*r.Hello, func(sm sample.Sample) { s.send(reply{Sample: &sm}) })
		if err != nil {
			return err
		}
		s.calls = calls
		s.work.Go(func() {
			run(s.ctx)
		})
	case r.Cancel && s.cancels[r.ID] != nil:
		s.cancels[r.ID]()
	case r.Call != "":
		ctx, cancel := context.WithCancel(s.ctx)
		s.cancels[r.ID] = cancel
		handler := s.calls[r.Call]
		s.work.Go(func() {
			defer cancel()
			s.call(ctx, handler, r)
		})
	}
	return nil
}

func (s *serving) call(ctx context.Context, handler Handler, r request) {
	done := reply{ID: r.ID, Done: true}
	err := fmt.Errorf("llmtop there has no %q, %s", r.Call, upgrade)
	if handler != nil {
		done.Body, err = handler(ctx, r.Body, func(body json.RawMessage) {
			if fits(body) {
				s.send(reply{ID: r.ID, Body: body})
			}
		})
	}
	if !fits(done.Body) {
		done.Body, err = nil, errors.New("the answer is too long to send: ask for less, or run llmtop there")
	}
	if err != nil {
		done.Error = err.Error()
	}
	s.mu.Lock()
	delete(s.cancels, r.ID)
	s.mu.Unlock()
	s.send(done)
}

// write sends a round's samples as one packet: each costs some 90 bytes of ssh and TCP.
func (s *serving) write(out io.Writer, local bool) {
	level := flate.DefaultCompression
	if local {
		level = flate.NoCompression
	}
	zip, _ := flate.NewWriter(out, level)
	encoder := json.NewEncoder(zip)
	var late <-chan time.Time
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-late:
		case r := <-s.replies:
			_ = encoder.Encode(r) // a failed write fails the next flush too
			sm := r.Sample
			if sm != nil && sm.Tick == nil && sm.Death == nil {
				if late == nil {
					late = time.After(time.Second / 2)
				}
				continue
			}
		}
		late = nil
		if err := zip.Flush(); err != nil {
			return
		}
	}
}
