// Package serve offers a session's snapshots to Prometheus over HTTP.
package serve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/export"
	"llmtop/internal/session"
)

// DefaultAddress is on loopback, as the page has no password.
const DefaultAddress = "127.0.0.1:9877"

// Run starts the session, and serves /metrics until parent ends or the listener fails.
func Run(parent context.Context, watched *session.Session, listener net.Listener, version string) error {
	metrics := export.NewPrometheus(version, time.Now())
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", metrics)
	routes.Handle("GET /{$}", http.RedirectHandler("metrics", http.StatusFound))
	server := &http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 16 << 10}
	defer server.Close()
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	snapshots := watched.Subscribe(ctx)
	defer watched.Start(ctx)()
	crash.Go(func() {
		fail(server.Serve(listener))
	})
	for s := range snapshots {
		metrics.Add(s, sourcesOf(ctx, watched)...)
	}
	if err := parent.Err(); err != nil {
		return err
	}
	return context.Cause(ctx)
}

// sourcesOf is the health of what no snapshot tells of. One that is not in use is left out.
func sourcesOf(ctx context.Context, s *session.Session) (sources []export.Source) {
	if kept, works := s.HistoryHealth(); kept {
		sources = append(sources, export.Source{Name: "history", Up: works})
	}
	// The collector can be another llmtop's, and that one stopped.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	problems, working := s.DaemonsSoFar(ctx)
	if working+len(problems) > 0 {
		sources = append(sources, export.Source{Name: "containers", Up: len(problems) == 0})
	}
	return sources
}

// Listen takes HOST:PORT, or a bare port on loopback.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	host, port, err := "127.0.0.1", address, error(nil)
	if strings.Contains(address, ":") {
		host, port, err = net.SplitHostPort(address)
	}
	_, notPort := strconv.ParseUint(port, 10, 16)
	if err != nil || notPort != nil {
		return nil, session.UsageError{Err: fmt.Errorf("--listen %q is no address: write it as %s", address, DefaultAddress)}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, port))
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s is in use, perhaps by another llmtop serve: choose another port with --listen", address)
	case err != nil:
		return nil, fmt.Errorf("%w: choose another address with --listen", err)
	}
	return listener, nil
}
