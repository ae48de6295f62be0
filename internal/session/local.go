package session

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/discover"
	"llmtop/internal/history"
	"llmtop/internal/pause"
	"llmtop/internal/remote"
	"llmtop/internal/sample"
)

const (
	// While another llmtop takes over, the lock is tried this often. After this long, its holder counts as hung.
	lockRetry       = 25 * time.Millisecond
	takeoverTimeout = 8 * time.Second
)

// subscription is what a session asks of the collector.
type subscription struct {
	Wish         discover.Wish  `json:"wish"`
	Interval     time.Duration  `json:"interval"`
	Logs         []string       `json:"logs,omitempty"`
	BandwidthGBs float64        `json:"bandwidth_gbs,omitempty"`
	History      history.Limits `json:"history"`
	// Resumes is set by a session that has had another collector.
	Resumes bool `json:"resumes,omitempty"`
}

func (w subscription) watchesHere() bool { return w.Wish.Discover || len(w.Wish.Targets) > 0 }
func (w subscription) records() bool     { return w.History.Age > 0 }

// local is the source of this machine's samples. It runs the user's one hub, or joins the llmtop that does.
type local struct {
	host, version string
	subscription  subscription
	// alone keeps it from offering its samples, and from taking another's.
	alone bool
	warn  func(string)
	// connected runs in the background for as long as each connection to a hub lasts.
	connected func(ctx context.Context)
	// wasConnected belongs to Run's goroutine.
	wasConnected bool

	mu sync.Mutex
	// own is set where this process runs the hub, and link where another does. ready is closed while either is set.
	own   *member
	link  *remote.Link
	ready chan struct{}
}

// Run gives samples to emit until ctx ends. Each change of collector comes as a new Start.
func (l *local) Run(ctx context.Context, emit func(sample.Sample)) {
	defer l.set(nil, nil, true) // calls fail from now on, and do not wait
	if l.alone {
		l.lead(ctx, nil, emit)
		return
	}
	e, err := openElection(l.host)
	if errors.Is(err, errNotPrivate) {
		l.warn(fmt.Sprintf("%v, so each llmtop asks the servers by itself: remove it", err))
	}
	if err != nil {
		l.lead(ctx, nil, emit)
		return
	}
	for lastServed := time.Now(); ctx.Err() == nil; {
		held, err := e.take()
		if !errors.Is(err, errLockTaken) {
			l.lead(ctx, held, emit)
			lastServed = time.Now()
			continue
		}
		holder := e.holder()
		served, err := l.join(ctx, e, emit)
		if served {
			lastServed = time.Now()
		}
		switch {
		case ctx.Err() != nil:
		case remote.Unfit(err):
			l.warn("another llmtop is collecting in a way that this one cannot share, so both ask the servers: restart it")
			l.lead(ctx, nil, emit)
		case remote.Silent(err) && !served, time.Since(lastServed) > takeoverTimeout:
			e.evict(holder)
			lastServed = time.Now()
		default:
			pause.For(ctx, lockRetry)
		}
	}
}

// lead runs the hub until ctx ends or the lock is lost. With no lease, nobody can join it.
func (l *local) lead(ctx context.Context, held *lease, emit func(sample.Sample)) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	h := newHub(l.host, l.version)
	own := h.join(l.asked(), emit)
	disconnect := l.connect(ctx, own, nil)
	dismissClients := func() {}
	if held != nil {
		dismissClients = h.serveClients(ctx, held, stop)
	}
	h.run(ctx)
	disconnect()
	problem := h.history.close()
	if problem != "" && l.subscription.records() {
		l.warn(problem)
	}
	// The clients are dismissed last, so that the one that takes over finds the lock and the history free.
	dismissClients()
}

// join takes samples from the llmtop that holds the lock, until ctx or the connection ends.
func (l *local) join(ctx context.Context, e election, emit func(sample.Sample)) (served bool, err error) {
	conn, err := e.dial(ctx)
	if err != nil {
		return false, err
	}
	link, err := remote.Attach(ctx, conn, l.host)
	if err != nil {
		return false, err
	}
	if version, _ := link.Opened(); version != l.version {
		l.warn(fmt.Sprintf("the figures come from llmtop %s, pid %d, and this is %s: restart that one", version, e.holder(), l.version))
	}
	asked, _ := json.Marshal(l.asked()) // plain data
	disconnect := func() {}
	err = link.Follow(ctx, remote.Hello{Host: l.host, Wants: asked}, func() {
		served = true
		disconnect = l.connect(ctx, nil, link)
	}, emit)
	disconnect()
	return served, err
}

func (l *local) asked() subscription {
	asked := l.subscription
	asked.Resumes = l.wasConnected
	return asked
}

func (l *local) connect(ctx context.Context, own *member, link *remote.Link) (disconnect func()) {
	l.wasConnected = true
	l.set(own, link, true)
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	crash.Go(func() {
		defer close(done)
		l.connected(ctx)
	})
	return func() {
		cancel()
		<-done
		l.set(nil, nil, false)
	}
}

func (l *local) set(own *member, link *remote.Link, ready bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.own, l.link = own, link
	if ready {
		close(l.ready)
	} else {
		l.ready = make(chan struct{})
	}
}

// connection waits for one. Both are nil if ctx or the session ends first.
func (l *local) connection(ctx context.Context) (*member, *remote.Link) {
	l.mu.Lock()
	ready := l.ready
	l.mu.Unlock()
	select {
	case <-ready:
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.own, l.link
}
