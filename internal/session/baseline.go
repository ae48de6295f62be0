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

// baselines sends the monitor each loaded model's best saved speed, and its usual speed.
type baselines struct {
	collector *collect.Collector
	runs      store.Store
	wake      chan struct{}

	mu sync.Mutex
	// loaded has each server's models by its id. sent has the points that the
	// monitor has of each model, and no entry for one that it has had none of.
	loaded map[string][]string
	sent   map[record.Subject][]sample.BaselinePoint
	// usual is kept when a model is unloaded. usualChanged is set until the change has been sent.
	usual        map[record.Subject][]sample.BaselinePoint
	usualChanged bool
}

func (b *baselines) setUsual(who record.Subject, points []sample.BaselinePoint) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.usual[who], b.usualChanged = points, true
	signal(b.wake)
}

// watchBaselines keeps the baselines of a collector's servers current until ctx ends. Its samples go to observe.
func watchBaselines(ctx context.Context, collector *collect.Collector) *baselines {
	b := &baselines{
		collector: collector, wake: make(chan struct{}, 1),
		loaded: map[string][]string{}, sent: map[record.Subject][]sample.BaselinePoint{},
		usual: map[record.Subject][]sample.BaselinePoint{},
	}
	runs, err := SavedRuns()
	if err == nil {
		b.runs = runs
		crash.Go(func() { b.run(ctx) })
	}
	return b
}

// observe tracks which models are loaded: the monitor drops a model's baseline when it is unloaded.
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
			delete(b.sent, record.Subject{ServerID: id, Model: name})
		}
	}
	b.loaded[id] = names
	if names == nil {
		delete(b.loaded, id)
	}
	if s.Status != nil {
		signal(b.wake)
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
				b.send(who, summary.Baseline(runs, who))
			}
		}
		read = changed
	}
}

// due lists the models whose baseline was never sent, or all models, and marks them as sent.
func (b *baselines) due(all bool) (due []record.Subject) {
	b.mu.Lock()
	defer b.mu.Unlock()
	all = all || b.usualChanged
	b.usualChanged = false
	for id, names := range b.loaded {
		for _, name := range names {
			who := record.Subject{ServerID: id, Model: name}
			points, known := b.sent[who]
			if all || !known {
				due = append(due, who)
				b.sent[who] = points
			}
		}
	}
	return due
}

// send passes on a baseline if it differs from the last one.
func (b *baselines) send(who record.Subject, baseline sample.Baseline) {
	b.mu.Lock()
	baseline.Points = append(baseline.Points, b.usual[who]...)
	before, wanted := b.sent[who]
	if wanted {
		b.sent[who] = baseline.Points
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
