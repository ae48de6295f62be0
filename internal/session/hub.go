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

// hub runs the one collector of a user. It watches what any member wishes for, as often as the
// quickest wants, gives each member its own servers at its own pace, and writes the history for all.
type hub struct {
	host, version string
	history       *hubHistory
	// outgrown says that the collector must be replaced.
	outgrown chan struct{}

	mu      sync.Mutex
	members []*member
	lastID  int
	// collector is nil until a member watches this machine, and while it is replaced. It was made from config.
	collector *collect.Collector
	config    collect.Config
	baselines *baselines
	recent    recent
	// recorded is the history's view; nil while no recording member watches this machine.
	recorded *view
}

// member is one session's place at the hub.
type member struct {
	hub   *hub
	wants wants
	// view is nil for one that watches only ssh hosts.
	view *view
	// sweeping has the collector's keys of the servers that it has marked. The hub's lock guards it.
	sweeping map[string]bool
}

func newHub(host, version string) *hub {
	return &hub{host: host, version: version, history: newHubHistory(), outgrown: make(chan struct{}, 1)}
}

// join adds a member. emit must not block.
func (h *hub) join(asked wants, emit func(sample.Sample)) *member {
	m := &member{hub: h, wants: asked, sweeping: map[string]bool{}}
	h.history.join(m)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastID++
	m.wants.Wish.ID = h.lastID
	m.wants.Interval = min(max(asked.Interval, LeastInterval), MostInterval)
	h.members = append(h.members, m)
	if !asked.watchesHere() {
		return m
	}
	m.view = &view{wishes: []int{h.lastID}, interval: m.wants.Interval, bandwidthGBs: asked.BandwidthGBs, emit: emit, resumes: asked.Resumes}
	h.updateRecorded()
	if h.collector == nil || !follows(h.config, asked) {
		h.collector = nil
		select {
		case h.outgrown <- struct{}{}:
		default:
		}
		return m
	}
	h.tellCollector(true)
	return m
}

func (h *hub) leave(m *member) {
	h.mu.Lock()
	h.members = slices.DeleteFunc(h.members, func(other *member) bool { return other == m })
	h.updateRecorded()
	collector, marked := h.collector, m.sweeping
	m.sweeping = nil
	if collector != nil && m.view != nil {
		h.tellCollector(false)
	}
	h.mu.Unlock()
	h.history.leave(m)
	if collector != nil {
		for key := range marked {
			collector.Emit(sample.Sample{Server: key, Mark: &sample.Mark{}})
		}
	}
}

func (h *hub) tellCollector(newcomer bool) {
	var wishes []discover.Wish
	interval := MostInterval
	for _, m := range h.members {
		if m.view != nil {
			wishes = append(wishes, m.wants.Wish)
			interval = min(interval, m.wants.Interval)
		}
	}
	h.collector.Watch(wishes, interval, newcomer)
}

// updateRecorded has the history take what the recording members watch.
func (h *hub) updateRecorded() {
	var wishes []int
	interval, gbs := MostInterval, 0.0
	for _, m := range h.members {
		if m.view != nil && m.wants.records() {
			wishes = append(wishes, m.wants.Wish.ID)
			interval, gbs = min(interval, m.wants.Interval), cmp.Or(gbs, m.wants.BandwidthGBs)
		}
	}
	switch {
	case wishes == nil && h.recorded != nil:
		h.recorded = nil
		h.history.endHost(h.host)
	case wishes != nil && h.recorded == nil:
		h.recorded = &view{wishes: wishes, interval: interval, bandwidthGBs: gbs, emit: h.history.add, resumes: true}
	case wishes != nil:
		// Its Start has told the interval, by which readers find gaps. So it may get quicker, but never slower.
		h.recorded.wishes, h.recorded.interval = wishes, min(h.recorded.interval, interval)
	}
}

// follows says whether a collector made from config follows the logs and containers that are asked for.
// Its other servers, and its interval, can change while it runs.
func follows(config collect.Config, asked wants) bool {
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
		case <-h.outgrown:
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
		config.Discover = config.Discover || m.wants.Wish.Discover
		config.Targets = append(config.Targets, m.wants.Wish.Targets...)
		config.Logs = append(config.Logs, m.wants.Logs...)
	}
	slices.Sort(config.Logs)
	config.Logs = slices.Compact(config.Logs)
	collector := collect.New(*config)
	h.collector, h.recent = collector, recent{}
	h.tellCollector(false)
	select {
	case <-h.outgrown: // it has that newcomer's wants too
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
	now := moment{recent: &h.recent, aliases: from.Aliases()}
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

// reach returns the collector, and its key for what the member calls key. The collector can be nil.
func (m *member) reach(key string) (*collect.Collector, string) {
	m.hub.mu.Lock()
	defer m.hub.mu.Unlock()
	if m.view == nil {
		return nil, ""
	}
	return m.hub.collector, m.view.collectorKey(key)
}
