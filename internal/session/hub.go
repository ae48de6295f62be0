package session

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"llmtop/internal/collect"
	"llmtop/internal/crash"
	"llmtop/internal/discover"
	"llmtop/internal/engines/all"
	"llmtop/internal/sample"
)

// hub runs the one collector of a user. It watches the servers of all members at the shortest of their
// intervals, gives each member its own servers at its own interval, and writes the history for all.
type hub struct {
	host, version string
	history       *hubHistory
	// needsRestart is signalled when a member asks for more than the running collector can add.
	needsRestart chan struct{}

	mu      sync.Mutex
	members []*member
	lastID  int
	// collector is nil until a member watches this machine, and while it is replaced. It was made from config.
	collector *collect.Collector
	config    collect.Config
	baselines *baselines
	recent    recent
	// recorded filters the samples for the history; nil while no recording member watches this machine.
	recorded *view
}

// member is a session that gets its samples from the hub, in this process or through the socket.
type member struct {
	hub          *hub
	subscription subscription
	// view is nil for one that watches only ssh hosts.
	view *view
	// sweeping has the collector's keys of the servers that it is sweeping. The hub's lock guards it.
	sweeping map[string]bool
}

func newHub(host, version string) *hub {
	return &hub{host: host, version: version, history: newHubHistory(), needsRestart: make(chan struct{}, 1)}
}

// join adds a member. emit must not block.
func (h *hub) join(asked subscription, emit func(sample.Sample)) *member {
	m := &member{hub: h, subscription: asked, sweeping: map[string]bool{}}
	h.history.join(m)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastID++
	m.subscription.Wish.ID = h.lastID
	m.subscription.Interval = min(max(asked.Interval, LeastInterval), MostInterval)
	h.members = append(h.members, m)
	if !asked.watchesHere() {
		return m
	}
	m.view = &view{
		wishes: []int{h.lastID}, all: asked.Wish.Discover, interval: m.subscription.Interval, bandwidthGBs: asked.BandwidthGBs, emit: emit, resumes: asked.Resumes,
	}
	h.updateRecorded()
	if h.collector == nil || !covers(h.config, asked) {
		h.collector = nil
		signal(h.needsRestart)
		return m
	}
	h.updateCollector(true)
	return m
}

func (h *hub) leave(m *member) {
	h.mu.Lock()
	h.members = slices.DeleteFunc(h.members, func(other *member) bool { return other == m })
	h.updateRecorded()
	collector, marked := h.collector, m.sweeping
	m.sweeping = nil
	if collector != nil && m.view != nil {
		h.updateCollector(false)
	}
	h.mu.Unlock()
	h.history.leave(m)
	if collector != nil {
		for key := range marked {
			collector.Emit(sample.Sample{Server: key, Mark: &sample.Mark{}})
		}
	}
}

func (h *hub) updateCollector(newcomer bool) {
	var wishes []discover.Wish
	interval := MostInterval
	for _, m := range h.members {
		if m.view != nil {
			wishes = append(wishes, m.subscription.Wish)
			interval = min(interval, m.subscription.Interval)
		}
	}
	h.collector.Watch(wishes, interval, newcomer)
}

// updateRecorded has the history take what the recording members watch.
func (h *hub) updateRecorded() {
	var wishes []int
	everyServer, interval, gbs := false, MostInterval, 0.0
	for _, m := range h.members {
		if m.view != nil && m.subscription.records() {
			wishes = append(wishes, m.subscription.Wish.ID)
			everyServer = everyServer || m.subscription.Wish.Discover
			interval, gbs = min(interval, m.subscription.Interval), cmp.Or(gbs, m.subscription.BandwidthGBs)
		}
	}
	switch {
	case wishes == nil && h.recorded != nil:
		h.recorded = nil
		h.history.endHost(h.host)
	case wishes != nil && h.recorded == nil:
		h.recorded = &view{wishes: wishes, all: everyServer, interval: interval, bandwidthGBs: gbs, emit: h.history.add, resumes: true}
	case wishes != nil:
		// Readers find gaps by the interval in the recorded Start, so the interval may shrink but never grow.
		h.recorded.interval = min(h.recorded.interval, interval)
		h.recorded.wishes, h.recorded.all = wishes, everyServer
	}
}

// covers reports whether a collector made from config reads the logs and containers that are asked for.
// Its other servers, and its interval, can change while it runs.
func covers(config collect.Config, asked subscription) bool {
	for _, path := range asked.Logs {
		if !slices.Contains(config.Logs, path) {
			return false
		}
	}
	isLocal := func(t discover.Target) bool { return isContainer(t) || discover.AddressOf(t.URL).IsLocal() }
	hearsDaemons := config.Discover || slices.ContainsFunc(config.Targets, isLocal)
	for _, t := range asked.Wish.Targets {
		unnamed := isContainer(t) && !slices.ContainsFunc(config.Targets, t.Same)
		lacksDaemons := isLocal(t) && !hearsDaemons
		if unnamed || lacksDaemons {
			return false
		}
	}
	return config.Discover || !asked.Wish.Discover
}

func isContainer(t discover.Target) bool { return strings.HasPrefix(t.URL, "docker://") }

// run collects until ctx ends.
func (h *hub) run(ctx context.Context) {
	stop := func() {}
	for {
		select {
		case <-ctx.Done():
			stop()
			return
		case <-h.needsRestart:
			stop()
			stop = h.startCollector(ctx)
		}
	}
}

// startCollector starts one that follows all that the members so far have asked for.
func (h *hub) startCollector(ctx context.Context) (stop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	config := &h.config
	config.Host, config.Version, config.Engines = h.host, h.version, all.Engines()
	for _, m := range h.members {
		config.Discover = config.Discover || m.subscription.Wish.Discover
		config.Targets = append(config.Targets, m.subscription.Wish.Targets...)
		config.Logs = append(config.Logs, m.subscription.Logs...)
	}
	slices.Sort(config.Logs)
	config.Logs = slices.Compact(config.Logs)
	collector := collect.New(*config)
	h.collector, h.recent = collector, recent{}
	h.updateCollector(false)
	select {
	case <-h.needsRestart: // the new collector covers whoever asked for the restart
	default:
	}

	ctx, cancel := context.WithCancel(ctx)
	baselines := watchBaselines(ctx, collector)
	h.baselines = baselines
	done := make(chan struct{})
	crash.Go(func() {
		defer close(done)
		collector.Run(ctx, func(s sample.Sample) {
			baselines.observe(s)
			h.distribute(collector, s)
		})
	})
	return func() {
		cancel()
		<-done
	}
}

func (h *hub) distribute(from *collect.Collector, s sample.Sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if from != h.collector {
		return
	}
	now := collectorState{recent: &h.recent, aliases: from.Aliases()}
	now.interval, now.early = from.Interval()
	for _, m := range h.members {
		if m.view != nil {
			m.view.pass(s, now)
		}
	}
	if h.recorded != nil {
		h.recorded.pass(s, now)
	}
	h.recent.apply(s)
}

// collectorFor returns the collector, and its key for the server that the member calls key. The collector can be nil.
func (m *member) collectorFor(key string) (*collect.Collector, string) {
	m.hub.mu.Lock()
	defer m.hub.mu.Unlock()
	if m.view == nil {
		return nil, ""
	}
	return m.hub.collector, m.view.collectorKey(key)
}
