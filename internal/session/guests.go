package session

import (
	"context"
	"encoding/json"
	"net"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/pause"
	"llmtop/internal/remote"
	"llmtop/internal/sample"
)

const (
	checkSeatEvery = 3 * time.Second
	// A guest that is this many samples behind has stopped reading, as on Ctrl-Z. It is dropped, and joins again.
	maxGuestBacklog = 20_000
)

// admitGuests serves the llmtops that connect, and calls evicted if the seat is lost.
// dismiss frees the seat, and then ends their connections.
func (h *hub) admitGuests(ctx context.Context, t *tenure, evicted func()) (dismiss func()) {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	var guests crash.Group
	guests.Go(func() {
		for ctx.Err() == nil {
			conn, err := t.listener.Accept()
			if err != nil {
				pause.For(ctx, time.Second) // out of files, or closed
				continue
			}
			guests.Go(func() {
				h.serve(serving, conn)
			})
		}
	})
	crash.Go(func() {
		for pause.For(ctx, checkSeatEvery) {
			if !t.holds() {
				evicted()
			}
		}
	})
	return func() {
		t.release()
		stop()
		guests.Wait()
	}
}

func (h *hub) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	ctx, drop := context.WithCancel(ctx)
	defer drop()
	begin := func(hello remote.Hello, emit func(sample.Sample)) (func(context.Context), Calls, error) {
		var asked wants
		if err := json.Unmarshal(hello.Wants, &asked); err != nil {
			return nil, nil, err
		}
		backlog := newQueue(maxGuestBacklog)
		m := h.join(asked, func(s sample.Sample) {
			if !backlog.put(s) {
				drop()
			}
		})
		run := func(ctx context.Context) {
			defer h.leave(m)
			backlog.drain(ctx, emit)
		}
		return run, hubCalls(m), nil
	}
	// A guest that says nonsense is dropped, and collects by itself.
	_ = remote.Agent{Version: h.version, Begin: begin, Local: true}.Serve(ctx, conn, conn)
}
