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
	checkLockEvery = 3 * time.Second
	// A client that is this many samples behind has stopped reading, as on Ctrl-Z. It is dropped, and joins again.
	maxClientBacklog = 20_000
)

// serveClients serves the llmtops that connect, and calls evicted if the lock is lost.
// dismiss frees the lock, and then ends their connections.
func (h *hub) serveClients(ctx context.Context, held *lease, evicted func()) (dismiss func()) {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	var clients crash.Group
	clients.Go(func() {
		for ctx.Err() == nil {
			conn, err := held.listener.Accept()
			if err != nil {
				pause.For(ctx, time.Second) // out of files, or closed
				continue
			}
			clients.Go(func() {
				h.serve(serving, conn)
			})
		}
	})
	crash.Go(func() {
		for pause.For(ctx, checkLockEvery) {
			if !held.holds() {
				evicted()
			}
		}
	})
	return func() {
		held.release()
		stop()
		clients.Wait()
	}
}

func (h *hub) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	ctx, drop := context.WithCancel(ctx)
	defer drop()
	begin := func(hello remote.Hello, emit func(sample.Sample)) (func(context.Context), Calls, error) {
		var asked subscription
		if err := json.Unmarshal(hello.Wants, &asked); err != nil {
			return nil, nil, err
		}
		backlog := newQueue(maxClientBacklog)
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
	// A client that sends a bad request is dropped, and collects by itself.
	_ = remote.Agent{Version: h.version, Begin: begin, Local: true}.Serve(ctx, conn, conn)
}
