package engines

import (
	"context"
	"syscall"

	"llmtop/internal/sample"
)

type pollKey struct{}

// asPoll says that a request only asks for figures.
func asPoll(ctx context.Context) context.Context { return context.WithValue(ctx, pollKey{}, true) }

// markPoll gives a poll's connection the segment size by which no llmtop takes it for a caller.
func markPoll(ctx context.Context, network, _ string, conn syscall.RawConn) error {
	if ctx.Value(pollKey{}) == nil || network == "unix" {
		return nil
	}
	return conn.Control(func(fd uintptr) {
		// A system that refuses this before connecting gets a poll without the mark.
		_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, sample.PollSegmentSize)
	})
}
