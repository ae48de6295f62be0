// Package live is the loop: samples from sources go through the monitor, and
// snapshots go to subscribers.
package live

import (
	"context"
	"slices"
	"sync"

	"llmtop/internal/crash"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

// Source sends samples until its context ends.
type Source interface {
	Run(ctx context.Context, emit func(sample.Sample))
}

// Loop joins sources to subscribers.
type Loop struct {
	sources []Source

	// feeding is held while a sample is handled, so that all subscribers see one order.
	feeding   sync.Mutex
	monitor   monitor.Monitor
	onSample  []func(sample.Sample)
	keepEvent func(monitor.Event) bool
	mu        sync.Mutex
	latest    monitor.Snapshot
	listeners []*listener
}

// New returns a loop over these sources.
func New(sources ...Source) *Loop { return &Loop{sources: sources} }

// Run runs the sources, and returns when all have ended.
func (l *Loop) Run(ctx context.Context) {
	var running crash.Group
	for _, source := range l.sources {
		running.Go(func() {
			source.Run(ctx, l.feed)
		})
	}
	running.Wait()
}

// OnSample has each sample passed to f, which must not block. Call it before Run.
func (l *Loop) OnSample(f func(sample.Sample)) { l.onSample = append(l.onSample, f) }

// KeepEvents leaves out of the snapshots the events for which keep is false. Call it before Run.
func (l *Loop) KeepEvents(keep func(monitor.Event) bool) { l.keepEvent = keep }

func (l *Loop) feed(s sample.Sample) {
	l.feeding.Lock()
	defer l.feeding.Unlock()
	for _, f := range l.onSample {
		f(s)
	}
	snapshot, due := l.monitor.Feed(s)
	if !due {
		return
	}
	if l.keepEvent != nil {
		snapshot.Events = slices.DeleteFunc(snapshot.Events, func(e monitor.Event) bool { return !l.keepEvent(e) })
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest = snapshot
	for _, to := range l.listeners {
		to.send(snapshot)
	}
}

// Latest is the last snapshot; the zero one before the first.
func (l *Loop) Latest() monitor.Snapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest
}

// Subscribe returns the snapshots from now on, and is closed when ctx ends. A
// reader that falls behind misses snapshots, but none of their events or ended requests.
func (l *Loop) Subscribe(ctx context.Context) <-chan monitor.Snapshot {
	to := &listener{snapshots: make(chan monitor.Snapshot, 8)}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listeners = append(l.listeners, to)
	context.AfterFunc(ctx, crash.Guard(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.listeners = slices.DeleteFunc(l.listeners, func(other *listener) bool { return other == to })
		close(to.snapshots)
	}))
	return to.snapshots
}

// The most events and ended requests kept for a reader that has stopped reading, as on Ctrl-Z.
const (
	maxMissedEvents   = 1000
	maxMissedRequests = 10_000
)

type listener struct {
	snapshots chan monitor.Snapshot
	events    []monitor.Event
	requests  []monitor.Request
}

func (to *listener) send(s monitor.Snapshot) {
	if len(to.events) > 0 {
		s.Events = append(to.events, s.Events...)
	}
	if len(to.requests) > 0 {
		s.Requests = append(to.requests, s.Requests...)
	}
	select {
	case to.snapshots <- s:
		to.events, to.requests = nil, nil
	default:
		// Other readers share the snapshot's lists, so these are copies.
		to.events = slices.Clone(s.Events[max(len(s.Events)-maxMissedEvents, 0):])
		to.requests = Ended(s.Requests)
		to.requests = to.requests[max(len(to.requests)-maxMissedRequests, 0):]
	}
}

// Ended returns those of the requests that have ended.
func Ended(all []monitor.Request) (ended []monitor.Request) {
	for _, r := range all {
		if r.State.Ended() {
			ended = append(ended, r)
		}
	}
	return ended
}
