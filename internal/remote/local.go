package remote

import (
	"bufio"
	"context"
	"errors"
	"net"
	"time"

	"llmtop/internal/sample"
)

// An llmtop on this machine that sends no greeting within this time is taken to be suspended.
const localGreeting = 3 * time.Second

// Attach makes a link of a connection to an Agent on this machine, whose name is host.
// Such a link is not Run: Follow uses it once.
func Attach(ctx context.Context, conn net.Conn, host string) (*Link, error) {
	ended := make(chan struct{})
	close(ended) // there is no process to wait for
	s := &session{
		stdin: conn, pipe: conn, stdout: bufio.NewReader(conn), stderr: &tail{},
		kill: func() { _ = conn.Close() }, ended: ended, patience: localGreeting,
	}
	defer context.AfterFunc(ctx, s.kill)()
	s.wait()
	if err := s.meet(); err != nil {
		s.close()
		return nil, err
	}
	return &Link{Target: Target{Name: host}, first: s, up: make(chan struct{}), settled: make(chan struct{})}, nil
}

// Follow says hello, and gives the agent's samples to emit until ctx ends or the connection does.
// It calls up once calls can be made.
func (l *Link) Follow(ctx context.Context, hello Hello, up func(), emit func(sample.Sample)) error {
	return l.exchange(ctx, l.first, hello, func() {
		close(l.settled)
		up()
	}, emit)
}

// Silent says whether a link failed because the far side stopped answering, though it is still there.
func Silent(err error) bool { return errors.Is(err, errSilent) }
