// Package session builds a running loop from plain options: it collects on this machine or joins the
// llmtop that does, connects to ssh hosts, records, and runs sweeps and other calls where they belong.
package session

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/discover"
	"llmtop/internal/engines/all"
	"llmtop/internal/history"
	"llmtop/internal/live"
	"llmtop/internal/probe"
	"llmtop/internal/remote"
	"llmtop/internal/text"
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
	// Alone gives the session a collector that it shares with no other llmtop.
	Alone bool

	// RecordFile is where to write a recording of this session; empty for nowhere.
	RecordFile string
	// History bounds the history. With a zero Age, the session adds nothing to it.
	History history.Limits
	// OnEvent is a command to run for each event; nil for none.
	OnEvent *string
	// Warn is told of trouble that stops nothing. It must not block, and may be nil.
	Warn func(message string)
	// WarningsFade says that warnings vanish when the screen closes, so one that still holds is repeated at the end.
	WarningsFade bool
}

// The bounds on the time between rounds.
const (
	LeastInterval = 100 * time.Millisecond
	MostInterval  = time.Hour
)

// UsageError is a fault in the options, which the user gave.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() }
func (e UsageError) Unwrap() error { return e.Err }

// Session is a loop with its sources. Subscribe to it, and then Start it.
type Session struct {
	*live.Loop
	options Options
	host    string
	// local does not run where only ssh hosts are watched, and nothing is recorded.
	local *local
	links []*remote.Link
	// finishers run in order once the sources have stopped.
	finishers []func()
	// historyProblem is nil while the history can be written.
	historyProblem atomic.Pointer[string]
	// named has the ids of the servers that targets stand for.
	named sync.Map
}

// Open checks the options and connects to the ssh hosts, while ssh can still prompt on the terminal.
func Open(ctx context.Context, options Options) (*Session, error) {
	s := &Session{options: options, host: probe.Hostname()}
	asked, hosts, err := s.plan()
	if err != nil {
		return nil, UsageError{err}
	}
	if err := s.connect(ctx, hosts); err != nil {
		return nil, err
	}
	s.local = &local{
		host: s.host, version: options.Version, subscription: asked, alone: options.Alone, warn: s.warn,
		connected: func(context.Context) {}, ready: make(chan struct{}),
	}
	var sources []live.Source
	if asked.watchesHere() || asked.records() {
		sources = append(sources, s.local)
	}
	for _, link := range s.links {
		sources = append(sources, link)
	}
	s.Loop = live.New(sources...)
	for _, link := range s.links {
		s.Await(link.Name)
	}
	if asked.watchesHere() && len(s.links) > 0 { // an ssh host can be the quicker one
		s.Await(s.host)
	}
	if asked.watchesHere() {
		s.learnSpeeds(ctx)
	}
	if !options.Discover {
		s.keepToTargets()
	}
	if asked.records() {
		s.keepHistory()
	}
	if err := s.runOnEvents(); err != nil {
		return nil, err
	}
	return s, s.recordToFile()
}

// plan splits the options into what is asked of this machine's collector, and the ssh hosts.
func (s *Session) plan() (asked subscription, hosts []discover.Target, err error) {
	o := s.options
	asked = subscription{Wish: discover.Wish{Discover: o.Discover}, Interval: o.Interval, BandwidthGBs: o.BandwidthGBs, History: o.History}
	for _, t := range o.Targets {
		if remote.IsTarget(t.URL) {
			hosts = append(hosts, t)
		} else {
			asked.Wish.Targets = append(asked.Wish.Targets, t)
		}
	}
	if o.Discover {
		asked.Wish.Hinted, err = discover.FromEnvironment(all.Engines(), os.Getenv)
		if err != nil {
			return asked, nil, err
		}
	}
	for _, path := range o.Logs {
		whole, err := findLog(path)
		if err != nil {
			return asked, nil, err
		}
		asked.Logs = append(asked.Logs, whole)
	}
	return asked, hosts, nil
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
func (s *Session) WatchesHere() bool { return s.local.subscription.watchesHere() }

// Daemons says how many container daemons answer, and what is wrong with the others. It waits until each was tried.
func (s *Session) Daemons(ctx context.Context) (problems []string, working int) {
	return s.daemons(ctx, true)
}

// DaemonsSoFar is Daemons, without those that have yet to answer or fail.
func (s *Session) DaemonsSoFar(ctx context.Context) (problems []string, working int) {
	return s.daemons(ctx, false)
}

func (s *Session) daemons(ctx context.Context, waitForAll bool) (problems []string, working int) {
	if !s.WatchesHere() {
		return nil, 0
	}
	found, _ := hubDaemons.askAcrossTakeover(ctx, s.local, waitForAll) // with no collector, none is known
	return found.Problems, found.Working
}

func (s *Session) warn(message string) {
	if s.options.Warn != nil {
		s.options.Warn(text.Clean(message))
	}
}

// CheckInterval refuses a time between rounds that is out of those bounds.
func CheckInterval(d time.Duration) error {
	if d < LeastInterval || d > MostInterval {
		return fmt.Errorf("%s is out of range: use 100ms to 1h", d)
	}
	return nil
}
