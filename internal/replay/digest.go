package replay

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/history"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/monitor/usual"
	"llmtop/internal/sample"
	"llmtop/internal/usage"
)

// digest is what the monitor makes of one file. It is cached beside the file,
// and made again when that copy is missing, damaged or out of date.
type digest struct {
	// Build is the program that made it, as another can judge the same samples otherwise.
	Build string `json:"build"`
	// Size is the file's.
	Size int64 `json:"size"`
	// Unread says what kept a part of the file from being read.
	Unread string `json:"unread,omitempty"`
	// NextNeeds is how far back playing must begin to make the next file's digest; zero for no further than usual.
	NextNeeds time.Time `json:"next_needs,omitzero"`
	coverage
	Events   []monitor.Event `json:"events"`
	Timeline []byte          `json:"timeline"`
	Speeds   usual.Record    `json:"speeds"`

	// ledger is nil where it was not asked for.
	ledger *usage.Ledger
}

// Whether a digest is read with its ledger, which can be large.
const (
	withLedger    = true
	withoutLedger = false
)

// coverage is when samples were recorded, and in which boots.
type coverage struct {
	Stretches []stretch `json:"stretches"`
	Boots     []Boot    `json:"boots"`
}

func (c *coverage) add(more coverage) {
	c.Stretches, c.Boots = append(c.Stretches, more.Stretches...), append(c.Boots, more.Boots...)
}

// stretch is a time in which no snapshot was missed.
type stretch struct {
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// Slack is the longest silence after it that is no gap.
	Slack time.Duration `json:"slack"`
}

// digesting keeps the screen's start and the recorder from doing the same work twice.
var digesting sync.Mutex

func (r *Recording) digest(ctx context.Context, i int, wantsLedger bool) digest {
	digesting.Lock()
	defer digesting.Unlock()
	f := r.files[i]
	d, err := readCache(f.Cache(), wantsLedger)
	if err == nil && d.Size == f.Size {
		return d
	}
	d, err = r.summarise(ctx, i)
	read := err == nil || errors.Is(err, history.ErrNotRecording)
	mayGrow := i == len(r.files)-1
	if read && !mayGrow && ctx.Err() == nil {
		_ = writeCache(f.Cache(), d) // a cache that cannot be written costs only time
	}
	return d
}

func (r *Recording) summarise(ctx context.Context, i int) (digest, error) {
	d := digest{Build: build(), Size: r.files[i].Size}
	p, keeper := r.warmedUp(ctx, i)
	// A file that goes on from the one before repeats its Start, which the reader then leaves out.
	for _, s := range p.reader.Standing() {
		if s.Start != nil {
			d.Boots = append(d.Boots, bootOf(s))
		}
	}
	p.started = func(s sample.Sample) { d.Boots = append(d.Boots, bootOf(s)) }
	var t timeline.Timeline
	var learner usual.Learner
	var needed lookBack
	_, err := p.play(ctx, r, i, func(s *monitor.Snapshot) bool {
		t.Add(s, p.interval)
		keeper.Add(s, p.interval)
		needed.add(s)
		learner.Add(s)
		d.Events = append(d.Events, s.Events...)
		d.cover(s.Time, p.interval)
		return true
	})
	d.Timeline, _ = t.MarshalBinary()
	d.Speeds = learner.Record
	d.ledger, d.NextNeeds = keeper.Take(), needed.earliest()
	beingWritten := i == len(r.files)-1 && r.growing()
	switch {
	case d.Size == 0 || errors.Is(err, fs.ErrNotExist): // it was just begun, or just pruned
	case err != nil:
		d.Unread = "cannot be read (" + err.Error() + ")"
	case p.reader.Damaged > 0 && !beingWritten:
		d.Unread = "is damaged"
	}
	return d, err
}

func (c *coverage) cover(at time.Time, interval time.Duration) {
	if n := len(c.Stretches); n > 0 {
		last := &c.Stretches[n-1]
		if at.Sub(last.Last).Abs() <= last.Slack {
			last.Last = at
			return
		}
	}
	c.Stretches = append(c.Stretches, stretch{at, at, 3 * max(interval, time.Second)})
}

// warmedUp plays as much of what comes before file i as the monitor needs to judge that file's first requests.
func (r *Recording) warmedUp(ctx context.Context, i int) (*playback, *usage.Keeper) {
	p, keeper := &playback{}, &usage.Keeper{}
	if i == 0 {
		return p, keeper
	}
	from := r.files[i].Began.Add(-warmUp)
	needed := r.files[i-1].Began
	// Another build's cache will do for this.
	if before, _ := readCache(r.files[i-1].Cache(), withoutLedger); before.Size == r.files[i-1].Size {
		needed = before.NextNeeds
	}
	if !needed.IsZero() && needed.Before(from) {
		from = needed
	}
	p.reader.From = from
	first := i - 1
	for first > max(i-mostWarmUpFiles, 0) && r.files[first].Began.After(from) {
		first--
	}
	for j := first; j < i; j++ {
		_, _ = p.play(ctx, r, j, func(s *monitor.Snapshot) bool { // a file that cannot be read warms nothing
			keeper.Add(s, p.interval)
			return true
		})
	}
	p.reader.From, p.reader.Damaged = time.Time{}, 0
	keeper.Take()
	return p, keeper
}

const (
	mostWarmUpFiles = 3
	// A cache miss is found by comparing a request with the few before it.
	comparedRequests = 4
)

// lookBack finds the start of the requests that those after a snapshot depend on.
type lookBack struct {
	inFlight, ended []time.Time
}

func (l *lookBack) add(s *monitor.Snapshot) {
	l.inFlight = l.inFlight[:0]
	for i := range s.Requests {
		r := &s.Requests[i]
		if r.State.Ended() {
			l.ended = append(l.ended, r.Started)
		} else {
			l.inFlight = append(l.inFlight, r.Started)
		}
	}
	l.ended = l.ended[max(len(l.ended)-comparedRequests, 0):]
}

// earliest is zero where there was no request.
func (l *lookBack) earliest() time.Time {
	starts := slices.Concat(l.inFlight, l.ended)
	if len(starts) == 0 {
		return time.Time{}
	}
	const roundsBefore = 10 * time.Second
	return slices.MinFunc(starts, time.Time.Compare).Add(-roundsBefore)
}

// KeepCaches runs Digest in the background after each call of rotated, until stop.
func KeepCaches(dir string) (rotated, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	due, done := make(chan struct{}, 1), make(chan struct{})
	crash.Go(func() {
		defer close(done)
		for {
			select {
			case <-due:
				Digest(ctx, dir)
			case <-ctx.Done():
				return
			}
		}
	})
	rotated = func() {
		select {
		case due <- struct{}{}:
		default:
		}
	}
	return rotated, func() {
		cancel()
		select {
		case <-done:
		case <-time.After(time.Second): // a disk that hangs must not keep llmtop from ending
		}
	}
}

// Digest packs the finished files of the store in dir, and makes the caches that it lacks, so that no reader has to.
// Only the llmtop that records may call it.
func Digest(ctx context.Context, dir string) {
	r, _ := OpenStore(dir)
	for i := 0; i < len(r.files)-1 && ctx.Err() == nil; i++ {
		f := &r.files[i]
		// A reader can have made the cache of a file that was only just finished.
		const recentFiles = 3
		_, err := os.Stat(f.Cache())
		if err == nil && i < len(r.files)-recentFiles {
			continue
		}
		_ = history.Pack(*f) // one that cannot be packed costs only space
		if info, err := os.Stat(f.Path); err == nil {
			f.Size = info.Size()
			r.digest(ctx, i, withoutLedger)
		}
	}
}
