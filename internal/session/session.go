// Package session builds a running loop from plain options: it collects on this machine or joins the
// llmtop that does, connects to ssh hosts, records, and runs sweeps and other calls where they belong.
package session

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"llmtop/internal/collect"
	"llmtop/internal/crash"
	"llmtop/internal/discover"
	"llmtop/internal/engines/all"
	"llmtop/internal/history"
	"llmtop/internal/live"
	"llmtop/internal/probe"
	"llmtop/internal/probe/logs"
	"llmtop/internal/remote"
	"llmtop/internal/sample"
)

// Options say what to watch, and what to keep of it.
type Options struct {
	// Version is llmtop's.
	Version  string
	Interval time.Duration
	// Targets may hold ssh hosts. Discover adds the servers found on this machine.
	Targets  []discover.Target
	Discover bool
	// Logs are the paths of servers' logs.
	Logs []string
	// BandwidthGBs is the user's own figure; zero for none.
	BandwidthGBs float64
	SSH          SSH

	// RecordFile is where to write a recording of this session; empty for nowhere.
	RecordFile string
	// History bounds the history. With a zero Age, the session adds nothing to it.
	History history.Limits
	// Warn is told of trouble that stops nothing. It must not block, and may be nil.
	Warn func(message string)
	// WarningsFade says that warnings go with a screen, so one that still holds is told again at the end.
	WarningsFade bool
}

// UsageError is a fault in the options, which the user gave.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() }
func (e UsageError) Unwrap() error { return e.Err }

// Session is a loop with its sources. Subscribe to it, and then Start it.
type Session struct {
	*live.Loop
	options Options
	host    string
	// local is nil when only ssh hosts are watched.
	local *collect.Collector
	links []*remote.Link
	// finishers run in order once the sources have stopped.
	finishers      []func()
	historyFailing atomic.Bool
}

// Open checks the options and connects to the ssh hosts, while ssh can still prompt on the terminal.
func Open(ctx context.Context, options Options) (*Session, error) {
	s := &Session{options: options, host: probe.Hostname()}
	config, hosts, err := s.plan()
	if err != nil {
		return nil, UsageError{err}
	}
	if err := s.connect(ctx, hosts); err != nil {
		return nil, err
	}
	var sources []live.Source
	if config.Discover || len(config.Targets) > 0 {
		s.local = collect.New(config)
		sources = append(sources, s.local)
	}
	for _, link := range s.links {
		sources = append(sources, link)
	}
	s.Loop = live.New(sources...)
	s.sendBaselines(ctx)
	return s, s.record()
}

// plan parts the options into what is collected here, and the ssh hosts.
func (s *Session) plan() (config collect.Config, hosts []discover.Target, err error) {
	o := s.options
	config = collect.Config{Host: s.host, Version: o.Version, Interval: o.Interval, Engines: all.Engines(), Discover: o.Discover}
	config.Devices.GBs = o.BandwidthGBs
	for _, t := range o.Targets {
		if remote.IsTarget(t.URL) {
			hosts = append(hosts, t)
		} else {
			config.Targets = append(config.Targets, t)
		}
	}
	if o.Discover {
		config.Hinted, err = discover.FromEnvironment(config.Engines, os.Getenv)
		if err != nil {
			return config, nil, err
		}
	}
	for _, path := range o.Logs {
		if err := checkLog(path); err != nil {
			return config, nil, err
		}
		config.Logs = append(config.Logs, filepath.Clean(path))
	}
	return config, hosts, nil
}

func checkLog(path string) error {
	err := (&logs.File{Path: path}).Read(func(time.Time, string) {})
	if err == nil {
		return nil
	}
	if cause, ok := errors.AsType[*os.PathError](err); ok {
		err = cause.Err
	}
	return fmt.Errorf("--log %s: %w: name the file that the server's output goes to", sample.Clean(path), err)
}

// Start runs the session until ctx ends or stop is called. stop returns once all is written.
func (s *Session) Start(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	crash.Go(func() {
		defer close(done)
		s.Run(ctx)
		for _, finish := range s.finishers {
			finish()
		}
	})
	return sync.OnceFunc(func() {
		cancel()
		<-done
	})
}

// Host is this machine's name in snapshots.
func (s *Session) Host() string { return s.host }

// WatchesHere is false when only ssh hosts are watched.
func (s *Session) WatchesHere() bool { return s.local != nil }

// Daemons says how many container daemons answer, and what is wrong with the others.
func (s *Session) Daemons(ctx context.Context) (problems []string, working int) {
	if s.local == nil {
		return nil, 0
	}
	return s.local.Daemons(ctx)
}

func (s *Session) warn(message string) {
	if s.options.Warn != nil {
		s.options.Warn(sample.Clean(message))
	}
}
