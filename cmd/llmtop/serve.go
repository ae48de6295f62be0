package main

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

	"github.com/spf13/cobra"

	"llmtop/internal/crash"
	"llmtop/internal/export"
	"llmtop/internal/session"
)

const defaultListen = "127.0.0.1:9877"

func (a *app) addServe(root *cobra.Command) {
	var address string
	serve := &cobra.Command{
		Use:   "serve [TARGET...]",
		Short: "Record history and serve Prometheus metrics, without a screen",
		Example: `  llmtop serve
  llmtop serve --listen :9877 --on-event ./notify.sh`,
		RunE: func(cmd *cobra.Command, args []string) error { return a.serve(cmd, args, address) },
	}
	serve.Flags().StringVar(&address, "listen", defaultListen, "serve /metrics at `HOST:PORT`; a bare port is on loopback, and :PORT on every address")
	root.AddCommand(serve)
}

func (a *app) serve(cmd *cobra.Command, args []string, address string) error {
	metrics := export.NewPrometheus(buildVersion(), time.Now())
	listener, err := listen(cmd.Context(), address)
	if err != nil {
		return err
	}
	defer listener.Close()
	watched, err := a.open(cmd, args, a.keepHistory)
	if err != nil {
		return err
	}

	routes := http.NewServeMux()
	routes.Handle("GET /metrics", metrics)
	routes.Handle("GET /{$}", http.RedirectHandler("metrics", http.StatusFound))
	server := &http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 16 << 10}
	defer server.Close()
	ctx, fail := context.WithCancelCause(cmd.Context())
	defer fail(nil)
	snapshots := watched.Subscribe(ctx)
	defer watched.Start(ctx)()
	crash.Go(func() {
		fail(server.Serve(listener))
	})
	fmt.Fprintf(cmd.ErrOrStderr(), "llmtop: serving http://%s/metrics\n", listener.Addr())
	for s := range snapshots {
		metrics.Add(s, sourcesOf(ctx, watched)...)
	}
	if err := cmd.Context().Err(); err != nil {
		return err
	}
	return context.Cause(ctx)
}

// sourcesOf is the health of what no snapshot tells of. One that is not in use is left out.
func sourcesOf(ctx context.Context, s *session.Session) (sources []export.Source) {
	if kept, works := s.HistoryHealth(); kept {
		sources = append(sources, export.Source{Name: "history", Up: works})
	}
	ctx, cancel := context.WithCancel(ctx)
	cancel() // what is known now will do
	problems, working := s.Daemons(ctx)
	if working+len(problems) > 0 {
		sources = append(sources, export.Source{Name: "containers", Up: len(problems) == 0})
	}
	return sources
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	host, port, err := "127.0.0.1", address, error(nil)
	if strings.Contains(address, ":") {
		host, port, err = net.SplitHostPort(address)
	}
	if _, notPort := strconv.ParseUint(port, 10, 16); err != nil || notPort != nil {
		return nil, usage(fmt.Errorf("--listen %q is no address: write it as %s", address, defaultListen))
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
