package replay

import (
	"context"
	"slices"
	"sync"
	"time"

	"llmtop/internal/history"
	"llmtop/internal/monitor"
	"llmtop/internal/usage"
)

// Player plays a recording at a pace. Its controls never block, and may be used
// from any goroutine.
type Player struct {
	recording *Recording
	span      history.Span
	changed   chan struct{}

	mu     sync.Mutex
	speed  float64
	paused bool
	// seek is where to go next; zero for nowhere.
	seek time.Time
}

// NewPlayer returns a player that is at the start, at real-time speed.
func NewPlayer(r *Recording) *Player {
	span := r.Span()
	return &Player{recording: r, span: span, changed: make(chan struct{}, 1), speed: 1, seek: span.First}
}

// Span is the first and the last moment.
func (p *Player) Span() (first, last time.Time) { return p.span.First, p.span.Last }

// Seek goes to the first snapshot from t on, or to the last. It is shown even when paused.
func (p *Player) Seek(t time.Time) { p.set(func() { p.seek = t }) }

// SetSpeed sets how many recorded seconds pass in one.
func (p *Player) SetSpeed(speed float64) { p.set(func() { p.speed = speed }) }

// SetPaused stops and starts the play.
func (p *Player) SetPaused(paused bool) { p.set(func() { p.paused = paused }) }

func (p *Player) set(change func()) {
	p.mu.Lock()
	change()
	p.mu.Unlock()
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

// Run plays until ctx ends; at the recording's end it waits for a seek. After
// each seek it gives jumped all that came before, and then goes on with show.
func (p *Player) Run(ctx context.Context, jumped func(Summary), show func(monitor.Snapshot)) {
	for ctx.Err() == nil {
		p.mu.Lock()
		at := p.seek
		p.seek = time.Time{}
		p.mu.Unlock()
		if !at.IsZero() {
			p.playFrom(ctx, at, jumped, show)
			continue
		}
		select {
		case <-ctx.Done():
		case <-p.changed:
		}
	}
}

func (p *Player) playFrom(ctx context.Context, at time.Time, jumped func(Summary), show func(monitor.Snapshot)) {
	r := p.recording
	first := 0
	if at.After(p.span.First) {
		first = r.fileAt(at)
	}
	today := newDaySum(at.Local())
	before, covered := r.summary(ctx, first, at, today)
	var keeper usage.Keeper
	before.Events = Join(before.Events, reboots(covered.Boots))
	var pass playback
	var last *monitor.Snapshot
	arrived := false
	arrive := func(s *monitor.Snapshot) {
		arrived = true
		today.add(keeper.Take())
		before.Day = today.day()
		jumped(before)
		show(*s)
	}
	visit := func(s *monitor.Snapshot) bool {
		switch {
		case arrived:
			// A gap, or a jump of the clock, takes no longer than two rounds.
			if !p.wait(ctx, min(s.Time.Sub(last.Time), 2*pass.interval)) {
				return false
			}
			show(*s)
		case s.Time.Before(at):
			before.Timeline.Add(s, pass.interval)
			keeper.Add(s, pass.interval)
			if len(s.Events) > 0 {
				before.Events = latest(Join(before.Events, s.Events))
			}
		default:
			arrive(s)
		}
		last = s
		return true
	}
	for i, more := first, true; more && i < len(r.files); i++ {
		more, _ = pass.play(ctx, r, i, visit)
	}
	if !arrived && last != nil {
		// What ended in it is in the summary already.
		last.Events = []monitor.Event{}
		last.Requests = slices.DeleteFunc(last.Requests, func(r monitor.Request) bool { return r.State.Ended() })
		arrive(last)
	}
}

// wait lets d of recorded time pass, and says whether to play on from here.
func (p *Player) wait(ctx context.Context, d time.Duration) bool {
	for {
		p.mu.Lock()
		speed, seeking := p.speed, !p.seek.IsZero()
		if p.paused {
			speed = 0
		}
		p.mu.Unlock()
		if seeking {
			return false
		}
		var over <-chan time.Time
		if speed > 0 {
			over = time.After(time.Duration(float64(d) / speed))
		}
		began := time.Now()
		select {
		case <-ctx.Done():
			return false
		case <-over:
			return true
		case <-p.changed:
			d -= time.Duration(float64(time.Since(began)) * speed)
		}
	}
}
