package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"llmtop/internal/collect"
	"llmtop/internal/crash"
	"llmtop/internal/discover"
	"llmtop/internal/engines/all"
	"llmtop/internal/live"
	"llmtop/internal/probe"
	"llmtop/internal/probe/logs"
	"llmtop/internal/sample"
)

// newLoop returns the loop that watches what args name, not yet running.
func (a *app) newLoop(cmd *cobra.Command, args []string) (*live.Loop, error) {
	targets, err := a.targets(cmd, args)
	if err != nil {
		return nil, usage(err)
	}
	config := collect.Config{
		Host: probe.Hostname(), Version: buildVersion(), Interval: a.interval, Engines: all.Engines(), Discover: len(args) == 0,
	}
	var remotes []discover.Target
	for _, t := range targets {
		if strings.HasPrefix(t.URL, "ssh://") {
			remotes = append(remotes, t)
		} else {
			config.Targets = append(config.Targets, t)
		}
	}
	if config.Discover {
		config.Hinted, err = discover.FromEnvironment(config.Engines, os.Getenv)
		if err != nil {
			return nil, usage(err)
		}
	}
	a.devices.configure(&config)
	if err := a.kills.configure(&config); err != nil {
		return nil, usage(err)
	}
	sources, err := a.remoteSources(cmd, remotes)
	if err != nil {
		return nil, err
	}
	var local *collect.Collector
	if config.Discover || len(config.Targets) > 0 {
		local = collect.New(config)
	}
	loop := live.New(local, sources...)
	a.attachBaselines(cmd.Context(), loop)
	return loop, a.attachHooks(cmd.Context(), loop)
}

// start runs a loop until the returned function is called, which waits for it.
func start(cmd *cobra.Command, loop *live.Loop) (stop func()) {
	ctx, cancel := context.WithCancel(cmd.Context())
	done := make(chan struct{})
	go func() {
		defer crash.Guard()
		defer close(done)
		loop.Run(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}

func (a *app) attachBaselines(ctx context.Context, loop *live.Loop) {
	if runs, err := savedRuns(); err == nil {
		loop.SendBaselines(ctx, runs)
	}
}

type killOptions struct{ logs []string }

func (o killOptions) configure(config *collect.Config) error {
	for _, path := range o.logs {
		if err := (&logs.File{Path: path}).Read(func(time.Time, string) {}); err != nil {
			if cause, ok := errors.AsType[*os.PathError](err); ok {
				err = cause.Err
			}
			return fmt.Errorf("--log %s: %w: name the file that the server's output goes to", sample.Clean(path), err)
		}
		config.Logs = append(config.Logs, filepath.Clean(path))
	}
	return nil
}
