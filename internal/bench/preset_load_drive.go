package bench

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/crash"
	"llmtop/internal/engines"
	"llmtop/internal/maybe"
	"llmtop/internal/pause"
)

// loadRun is a load test under way.
type loadRun struct {
	Load
	next func() engines.Request
	send sender
	// failures counts those in a row.
	failures atomic.Int64
	gaveUp   atomic.Bool
}

// drive lets the requests in flight finish, so that every token is in a record.
func (r *loadRun) drive(ctx context.Context, progress func(elapsed time.Duration)) {
	began := time.Now()
	starting, stop := context.WithCancel(ctx)
	defer stop()
	if r.Duration > 0 {
		defer time.AfterFunc(r.Duration, stop).Stop()
		defer every(250*time.Millisecond, func() { progress(time.Since(began)) })()
	}
	sendOne := func(late time.Duration) (failed bool) {
		got := r.send(ctx, job{request: r.next(), late: late})
		if got.err == nil {
			r.failures.Store(0)
			return false
		}
		inRow := r.failures.Add(1)
		if inRow >= mostFailuresInRow && r.Duration > 0 {
			r.gaveUp.Store(true)
			stop()
		}
		return true
	}
	count := int(cmp.Or(r.Requests, MaxRequests))
	if r.Rate == 0 {
		inTurn(starting, r.Users, count, func(int) {
			failed := sendOne(0)
			if failed {
				pause.For(starting, 100*time.Millisecond) // a refusal takes no time, and would be asked for again at once
			}
		})
		return
	}
	var flying crash.Group
	defer flying.Wait()
	seats, next := make(chan struct{}, MaxConcurrency), r.schedule()
	for range count {
		due := began.Add(next())
		reached := pause.For(starting, time.Until(due))
		if !reached {
			return
		}
		select {
		case seats <- struct{}{}:
		case <-starting.Done():
			return
		}
		flying.Go(func() {
			defer func() { <-seats }()
			sendOne(time.Since(due))
		})
	}
}

// schedule gives the times of Poisson arrivals, from the start.
func (l Load) schedule() func() time.Duration {
	random, seconds := rand.New(rand.NewPCG(l.seed(), 1)), 0.0
	return func() time.Duration {
		seconds += random.ExpFloat64() / l.Rate
		return time.Duration(seconds * float64(time.Second))
	}
}

// backdated times a request from when it was due. Else a server that holds up the sender would look the better for it.
func backdated(r record.Request, late time.Duration) record.Request {
	r.Started = r.Started.Add(-late).Truncate(time.Millisecond)
	for _, ms := range []**float64{&r.TTFTMs, &r.TotalMs} {
		if *ms != nil {
			*ms = new(**ms + maybe.Value(milliseconds(late)))
		}
	}
	return r
}
