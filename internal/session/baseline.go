package session

import (
	"context"
	"slices"
	"sync"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/internal/bench/summary"
	"llmtop/internal/collect"
	"llmtop/internal/crash"
	"llmtop/internal/sample"
)

// Another llmtop's run becomes a baseline within this time.
const lookForRunsEvery = 5 * time.Second

// baselines tells the monitor of each loaded model's best saved speed, and of its usual one.
type baselines struct {
	collector *collect.Collector
	runs      store.Store
	wake      chan struct{}

	mu sync.Mutex
	// loaded has each server's models by its id. A model that the monitor
	// has yet to be told of has no entry in told.
	loaded map[string][]string
	told   map[record.Subject][]sample.BaselinePoint
	// usual outlasts a model's loads. usualChanged is set until the monitor has been told.
	usual        map[record.Subject][]sample.BaselinePoint
	usualChanged bool
}

func (b *baselines) setUsual(who record.Subject, points []sample.BaselinePoint) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.usual[who], b.usualChanged = points, true
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

// watchBaselines keeps the baselines of a collector's servers current until ctx ends. Its samples go to observe.
func watchBaselines(ctx context.Context, collector *collect.Collector) *baselines {
	b := &baselines{
		collector: collector, wake: make(chan struct{}, 1),
		loaded: map[string][]string{}, told: map[record.Subject][]sample.BaselinePoint{},
		usual: map[record.Subject][]sample.BaselinePoint{},
	}
	runs, err := SavedRuns()
	if err == nil {
		b.runs = runs
		crash.Go(func() { b.run(ctx) })
	}
	return b
}

// observe follows which models are loaded, as the monitor forgets a baseline with its model.
func (b *baselines) observe(s sample.Sample) {
	if s.Status == nil && s.Found == nil && s.Gone == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	id := s.ServerID().String()
	var names []string
	switch {
	case s.Status != nil:
		for _, m := range s.Status.Models {
			names = append(names, m.Name)
		}
	case s.Found != nil:
		names = b.loaded[id]
	}
	for _, name := range b.loaded[id] {
		if s.Status == nil || !slices.Contains(names, name) {
			delete(b.told, record.Subject{ServerID: id, Model: name})
		}
	}
	b.loaded[id] = names
	if names == nil {
		delete(b.loaded, id)
	}
	if s.Status != nil {
		select {
		case b.wake <- struct{}{}:
		default:
		}
	}
}

func (b *baselines) run(ctx context.Context) {
	var read time.Time
	// A sweep saves after every step, and reading all runs again would slow the next.
	speeds := store.Digests[summary.Speeds]{Store: b.runs, Of: summary.SpeedsOf}
	for tick := time.Tick(lookForRunsEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-b.wake:
		case <-tick:
		}
		changed := b.runs.Changed()
		if due := b.due(!changed.Equal(read)); len(due) > 0 {
			runs := speeds.All()
			for _, who := range due {
				b.tell(who, summary.Baseline(runs, who))
			}
		}
		read = changed
	}
}

// due lists the models that were never told, or all of them, and counts them as told.
func (b *baselines) due(all bool) (due []record.Subject) {
	b.mu.Lock()
	defer b.mu.Unlock()
	all = all || b.usualChanged
	b.usualChanged = false
	for id, names := range b.loaded {
		for _, name := range names {
			who := record.Subject{ServerID: id, Model: name}
			if points, told := b.told[who]; all || !told {
				due, b.told[who] = append(due, who), points
			}
		}
	}
	return due
}

// tell sends a baseline that differs from the one sent before.
func (b *baselines) tell(who record.Subject, baseline sample.Baseline) {
	b.mu.Lock()
	baseline.Points = append(baseline.Points, b.usual[who]...)
	before, wanted := b.told[who]
	if wanted {
		b.told[who] = baseline.Points
	}
	b.mu.Unlock()
	same := slices.EqualFunc(before, baseline.Points, func(x, y sample.BaselinePoint) bool {
		return x.Run == y.Run && x.StreamTokS == y.StreamTokS && x.Until.Equal(y.Until)
	})
	if wanted && !same {
		key := sample.ParseServerID(who.ServerID).Key
		b.collector.Emit(sample.Sample{Server: key, Model: who.Model, Baseline: &baseline})
	}
}
