package remote

import (
	"compress/flate"
	"context"
	"encoding/json"
	"sync"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/sample"
	"llmtop/internal/sample/stream"
)

// line is one connection to an agent, from the hello until it drops.
type line struct {
	dropped chan struct{}

	sending sync.Mutex
	encoder *json.Encoder

	mu     sync.Mutex
	calls  map[int64]func(reply)
	lastID int64
	// skew is what to add to a far time to put it on this machine's clock.
	skew time.Duration
}

func (n *line) send(r request) {
	n.sending.Lock()
	defer n.sending.Unlock()
	_ = n.encoder.Encode(r) // the reader notices a drop
}

// awaitCalls gives cancelled calls the time to put things back and send their results.
func (n *line) awaitCalls() {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		n.mu.Lock()
		open := len(n.calls)
		n.mu.Unlock()
		if open == 0 {
			return
		}
	}
}

func (l *Link) setLine(n *line) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n != nil {
		close(l.up)
	} else if l.line != nil {
		l.up = make(chan struct{})
	}
	l.line = n
}

func (l *Link) exchange(ctx context.Context, s *session, hello Hello, up func(), emit func(sample.Sample)) error {
	n := &line{dropped: make(chan struct{}), encoder: json.NewEncoder(s.stdin), calls: map[int64]func(reply){}}
	defer context.AfterFunc(ctx, crash.Guard(func() {
		n.awaitCalls()
		s.kill()
	}))()
	defer close(n.dropped)
	defer l.setLine(nil)
	began := time.Now().Add(-1) // so that no ping is zero
	n.send(request{Hello: &hello, Ping: time.Since(began)})
	crash.Go(func() {
		for {
			select {
			case <-n.dropped:
				return
			case <-time.After(pingEvery):
				n.send(request{Ping: time.Since(began)})
			}
		}
	})
	s.patience = clientTimeout
	greet := sync.OnceFunc(func() {
		l.setLine(n)
		up()
	})
	var standing stream.Standing
	var answered time.Duration
	return s.fail(eachLine(flate.NewReader(s), func(r rawReply) {
		sm, ok := stream.Parse(r.Sample)
		sm.Host = l.Name
		ok = ok && !sm.Time.IsZero()
		if ok {
			ok = standing.Apply(sm) // false once the host has reported more than its limits allow
		}
		n.mu.Lock()
		if r.Pong != 0 {
			answered = r.Pong
			n.compare(r.Clock, time.Since(began)-r.Pong)
		} else if ok {
			n.checkClocks(sm.Time, time.Since(began)-answered)
		}
		skew, call := n.skew, n.calls[r.ID]
		n.mu.Unlock()
		greet()
		if call != nil {
			call(r.reply)
		}
		if ok {
			stream.ShiftAll(&sm, skew)
			emit(sm)
		}
	}))
}

// checkClocks corrects the skew between pings, when either clock has jumped. A jump shows as a sample
// that seems to come from the future, or from long before the last ping that was answered.
func (n *line) checkClocks(far time.Time, sincePing time.Duration) {
	age := time.Since(far.Add(n.skew))
	if age < -clientTimeout || age > sincePing+clientTimeout {
		n.compare(far, 0)
	}
}

// compare updates the skew from a reading of the far clock. It ignores a change that the round
// trip could explain, so that times do not jitter from ping to ping.
func (n *line) compare(far time.Time, trip time.Duration) {
	skew := time.Now().Add(-trip / 2).Sub(far)
	if (skew - n.skew).Abs() > trip/2+time.Second/2 {
		n.skew = skew
	}
}
