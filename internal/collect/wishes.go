package collect

import (
	"context"
	"sync/atomic"
	"time"

	"llmtop/internal/discover"
)

const (
	// A rate needs two answers. Until they have come, for earlyRounds at most, a round is no longer than earlyRound.
	earlyRound  = 1250 * time.Millisecond
	earlyRounds = 5
	// The first round waits only briefly for its polls, so that the screen fills at once.
	firstRoundPatience = 60 * time.Millisecond
)

// pace says when the rounds are.
type pace struct {
	interval atomic.Int64
	// newcomer asks for a round at once, and early ones after it.
	newcomer chan struct{}
	early    atomic.Bool
	// visits are run between rounds, until ended is closed.
	visits chan func()
	ended  chan struct{}
}

// Watch replaces what is watched, and how often. For a newcomer, the rounds begin again as at the start.
// Containers and logs are followed only as far as the Config named them.
func (c *Collector) Watch(wishes []discover.Wish, interval time.Duration, newcomer bool) {
	c.finder.SetWishes(wishes)
	c.pace.interval.Store(int64(interval))
	if newcomer {
		select {
		case c.pace.newcomer <- struct{}{}:
		default:
		}
	}
}

// Aliases tell which servers each wish covers.
func (c *Collector) Aliases() discover.Aliases { return c.finder.Aliases() }

// Interval is the time between rounds, and early says that they are shorter as some server has no rates yet.
func (c *Collector) Interval() (interval time.Duration, early bool) {
	return time.Duration(c.pace.interval.Load()), c.pace.early.Load()
}

// runRounds returns when ctx ends, or a newcomer needs a round at once.
func (c *Collector) runRounds(ctx context.Context) {
	select {
	case <-c.pace.newcomer: // this round serves it
	default:
	}
	c.pace.early.Store(true)
	interval, _ := c.Interval()
	length := min(interval, earlyRound)
	ticker := time.NewTicker(length)
	defer ticker.Stop()
	patience := firstRoundPatience
	for n := 0; ; n++ {
		answered := c.round(ctx, patience)
		waitedEnough := answered || n == earlyRounds
		if n > 0 && waitedEnough {
			c.pace.early.Store(false)
		}
		interval, early := c.Interval()
		patience = min(interval*2/5, 500*time.Millisecond)
		if !early && interval != length {
			length = interval
			ticker.Reset(length)
		}
		if !c.awaitRound(ctx, ticker) {
			return
		}
	}
}

func (c *Collector) awaitRound(ctx context.Context, ticker *time.Ticker) (goOn bool) {
	for {
		select {
		case <-ctx.Done():
			return false
		case <-c.pace.newcomer:
			return false
		case visit := <-c.pace.visits:
			visit()
		case <-ticker.C:
			return true
		}
	}
}
