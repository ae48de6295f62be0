package collect

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"llmtop/internal/collect/logbook"
	"llmtop/internal/crash"
	"llmtop/internal/discover"
	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

// server is the round's handle on one watched server. Its poller runs apart, so
// that a server that hangs costs only its own row.
type server struct {
	key string
	// These belong to the round's goroutine. goneSince is when a round first did not find it.
	location  discover.Location
	goneSince time.Time
	limits    limits
	log       *logbook.Book
	// logged is the process whose log was last looked for.
	logged *discover.Process

	// book is the log that tells of its requests and loads, for the poller.
	book     atomic.Pointer[logbook.Book]
	names    modelNames
	wasReady atomic.Bool
	// askNow is set from outside until the poller has seen it, and callerWaits while someone awaits a reply.
	askNow, callerWaits atomic.Bool

	polls   chan poll
	polling atomic.Bool
	known   atomic.Pointer[Server]
	stop    context.CancelFunc

	telling sync.Mutex
	gone    bool
}

// tell sends a sample of a server, but none after its Gone: a late one would bring its row back for good.
func (c *Collector) tell(s *server, news sample.Sample) {
	s.telling.Lock()
	defer s.telling.Unlock()
	if !s.gone {
		news.Server, s.gone = s.key, news.Gone != nil
		c.Emit(news)
	}
}

type poll struct {
	location discover.Location
	round    *crash.Group
}

func newServer(ctx context.Context, c *Collector, at discover.Location) *server {
	ctx, stop := context.WithCancel(ctx)
	s := &server{key: at.Key, polls: make(chan poll, 1), stop: stop}
	p := &poller{collector: c, server: s}
	p.move(s.withoutProxy(at))
	crash.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case next := <-s.polls:
				p.poll(ctx, next)
				s.polling.Store(false)
				next.round.Done()
			}
		}
	})
	return s
}

// withoutProxy leaves out the processes of a proxy: a compiled engine's own would have been recognised by its command line.
func (s *server) withoutProxy(at discover.Location) discover.Location {
	known := s.known.Load()
	mayBeScript := known != nil && !engines.TraitsOf(known.Engine).Compiled
	if at.MayForward && !mayBeScript {
		at.PIDs, at.Scope = nil, discover.Scope{}
	}
	return at
}

// startPoll does nothing while the last poll is unanswered: timing out and
// asking again would starve a busy server.
func (s *server) startPoll(round *crash.Group) {
	if s.polling.CompareAndSwap(false, true) {
		round.Add(1)
		s.polls <- poll{s.location, round}
	}
}

// AskNow ends any gap in which the server with this key is left alone, and any wait after its
// failures, from the next round on. An empty key means every server.
func (c *Collector) AskNow(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.servers {
		if key == "" || s.key == key {
			s.askNow.Store(true)
		}
	}
}

// noteCallers keeps, for the schedule, whether anyone is waiting for the server's first byte.
func (s *server) noteCallers(callers *sample.Callers) {
	s.callerWaits.Store(slices.ContainsFunc(callers.Calls, func(c sample.Call) bool { return c.Phase == sample.CallWaiting }))
}
