// Package collect runs the rounds: it decides what to ask of each server and when,
// and ties the answers to its processes. What it learns goes out as samples.
package collect

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/discover"
	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
)

// Config says what to watch.
type Config struct {
	// Host names this machine in samples, and Version is llmtop's.
	Host, Version string
	Interval      time.Duration
	Engines       []engines.Engine
	Targets       []discover.Target
	// Discover adds the servers found on this machine to the Targets.
	Discover bool
	// Hinted are from discover.FromEnvironment.
	Hinted []discover.Target
	// Logs are the paths of servers' logs.
	Logs    []string
	Devices DeviceConfig
}

// A server whose process ended keeps its row this long, in case it comes back.
const keepGoneFor = 30 * time.Second

// Collector is the source of this machine's samples.
type Collector struct {
	config    Config
	finder    *discover.Finder
	devices   devices
	witnesses witnesses
	callers   callerWatch
	pace      pace

	emitting sync.Mutex
	emit     func(sample.Sample)
	began    time.Time

	mu      sync.Mutex
	servers []*server
}

// New returns a collector that has read nothing yet.
func New(config Config) *Collector {
	c := &Collector{config: config}
	c.pace.interval.Store(int64(config.Interval))
	c.pace.newcomer, c.pace.visits, c.pace.ended = make(chan struct{}, 1), make(chan func()), make(chan struct{})
	c.callWitnesses()
	c.finder = discover.NewFinder(discover.Options{
		Engines: config.Engines, Targets: config.Targets, Discover: config.Discover, Hinted: config.Hinted,
	}, c.witnesses.containers)
	return c
}

// Emit stamps a sample with this host's name and clocks, and sends it on. It
// does nothing unless Run is running.
func (c *Collector) Emit(s sample.Sample) {
	c.emitting.Lock()
	defer c.emitting.Unlock()
	if c.emit != nil {
		now := time.Now()
		s.Host, s.Time, s.Mono = c.config.Host, now.Round(0), now.Sub(c.began)
		c.emit(s)
	}
}

func (c *Collector) setEmit(emit func(sample.Sample)) {
	c.emitting.Lock()
	defer c.emitting.Unlock()
	c.emit, c.began = emit, time.Now()
}

// Run collects a round every interval, until ctx ends.
func (c *Collector) Run(ctx context.Context, emit func(sample.Sample)) {
	c.setEmit(emit)
	defer c.setEmit(nil)
	defer close(c.pace.ended)
	booted, bootID := probe.Boot(ctx)
	c.Emit(sample.Sample{Start: &sample.Start{Version: c.config.Version, Interval: c.config.Interval, Booted: booted, BootID: bootID}})
	defer c.witnesses.start(ctx)()
	for ctx.Err() == nil {
		c.runRounds(ctx)
	}
}

// round waits a little for the polls that it starts. A slower one counts in a later round.
func (c *Collector) round(ctx context.Context, patience time.Duration) (answered bool) {
	machine, err := probe.Machine(ctx)
	if err == nil {
		c.Emit(sample.Sample{Machine: &machine})
	}
	servers := c.reconcile(ctx, c.finder.Locations())
	c.readDevices(ctx, servers)
	var polls crash.Group
	c.readCallers(ctx, servers, &polls)
	for _, s := range servers {
		c.readUsage(ctx, s, machine)
		s.startPoll(&polls)
	}
	c.witnesses.brief(ctx, servers)
	done := make(chan struct{})
	crash.Go(func() {
		polls.Wait()
		close(done)
	})
	select {
	case <-done:
		answered = !slices.ContainsFunc(servers, func(s *server) bool { return s.polling.Load() })
	case <-time.After(patience):
	case <-ctx.Done():
		return false
	}
	c.sendLogs(servers)
	c.Emit(sample.Sample{Tick: &sample.Tick{}})
	return answered
}

// reconcile gives each location a server, and retires the servers whose locations have gone.
func (c *Collector) reconcile(ctx context.Context, locations []discover.Location) []*server {
	c.mu.Lock()
	servers := slices.Clone(c.servers)
	c.mu.Unlock()
	now := time.Now()
	byKey := make(map[string]*server, len(servers))
	for _, s := range servers {
		byKey[s.key] = s
	}
	for _, at := range locations {
		s := byKey[at.Key]
		if s == nil {
			s = newServer(ctx, c, at)
			servers = append(servers, s)
		}
		s.location, s.goneSince = s.withoutProxy(at), time.Time{}
		delete(byKey, at.Key)
	}
	servers = slices.DeleteFunc(servers, func(s *server) bool {
		if byKey[s.key] == nil {
			return false
		}
		// A process goes by another key once a daemon names its container.
		renamed := s.location.Main != nil && slices.ContainsFunc(locations, func(at discover.Location) bool { return at.Main == s.location.Main })
		s.location = s.location.Ended()
		s.goneSince = cmp.Or(s.goneSince, now)
		stillShown := now.Sub(s.goneSince) < keepGoneFor && !c.finder.Unwanted(s.key)
		if stillShown && !renamed {
			return false
		}
		s.stop()
		c.tell(s, sample.Sample{Gone: &sample.Gone{}})
		return true
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.servers = servers
	return servers
}

// Server is a watched server that has answered, for those who send it work.
type Server struct {
	// ID is its id in snapshots, and Key its name in samples.
	ID, Key  string
	Engine   engines.Engine
	Endpoint engines.Endpoint
}

// Servers lists the servers whose engine is known.
func (c *Collector) Servers() []Server {
	c.mu.Lock()
	defer c.mu.Unlock()
	var list []Server
	for _, s := range c.servers {
		if known := s.known.Load(); known != nil {
			list = append(list, *known)
		}
	}
	return list
}
