package replay

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/history"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/sample"
	"llmtop/internal/state"
)

// digestVersion is raised whenever a file would give another digest than it did.
const digestVersion = 2

// digest is what the monitor makes of one file. It is cached beside the file,
// and made again when that copy is missing, damaged or out of date.
type digest struct {
	Version int `json:"version"`
	// Size is the file's.
	Size int64 `json:"size"`
	coverage
	Events   []monitor.Event `json:"events"`
	Timeline []byte          `json:"timeline"`
}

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

func (r *Recording) digest(ctx context.Context, i int) digest {
	digesting.Lock()
	defer digesting.Unlock()
	f := r.files[i]
	if d, ok := readDigest(f.Cache()); ok && d.Size == f.Size {
		return d
	}
	d, err := r.summarise(ctx, i)
	// The last file may still grow. A cache that cannot be written costs only time.
	if (err == nil || errors.Is(err, history.ErrNotRecording)) && ctx.Err() == nil && i < len(r.files)-1 {
		var packed bytes.Buffer
		zip, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
		if json.NewEncoder(zip).Encode(d) == nil && zip.Close() == nil {
			_ = state.WriteFile(f.Cache(), packed.Bytes())
		}
	}
	return d
}

func readDigest(path string) (d digest, ok bool) {
	f, err := os.Open(path)
	if err != nil {
		return d, false
	}
	defer f.Close()
	zip, err := gzip.NewReader(f)
	if err != nil {
		return d, false
	}
	text, err := io.ReadAll(io.LimitReader(zip, 64<<20))
	ok = err == nil && json.Unmarshal(text, &d) == nil && d.Version == digestVersion
	sample.CleanAll(&d) // a history's folder can be passed around too
	return d, ok
}

func (r *Recording) summarise(ctx context.Context, i int) (digest, error) {
	d := digest{Version: digestVersion, Size: r.files[i].Size}
	var p playback
	if i > 0 {
		p.reader.From = r.files[i].Began.Add(-warmUp)
		_, _ = p.play(ctx, r, i-1, func(*monitor.Snapshot) bool { return true })
		p.reader.From = time.Time{}
	}
	// A file that goes on from the one before repeats its Start, which the reader then leaves out.
	for _, s := range p.reader.Standing() {
		if s.Start != nil {
			d.Boots = append(d.Boots, bootOf(s))
		}
	}
	p.started = func(s sample.Sample) { d.Boots = append(d.Boots, bootOf(s)) }
	var t timeline.Timeline
	_, err := p.play(ctx, r, i, func(s *monitor.Snapshot) bool {
		t.Add(s, p.interval)
		d.Events = append(d.Events, s.Events...)
		if n := len(d.Stretches); n > 0 && s.Time.Sub(d.Stretches[n-1].Last).Abs() <= d.Stretches[n-1].Slack {
			d.Stretches[n-1].Last = s.Time
		} else {
			d.Stretches = append(d.Stretches, stretch{s.Time, s.Time, 3 * max(p.interval, time.Second)})
		}
		return true
	})
	d.Timeline, _ = t.MarshalBinary()
	return d, err
}

// KeepCaches runs Digest in the background after each call of rotated, until stop.
func KeepCaches(dir string) (rotated, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	due, done := make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer crash.Guard()
		defer close(done)
		for {
			select {
			case <-due:
				Digest(ctx, dir)
			case <-ctx.Done():
				return
			}
		}
	}()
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

// Digest makes the caches that the store in dir lacks, so that no reader has to.
func Digest(ctx context.Context, dir string) {
	r, _ := OpenStore(dir)
	for i := len(r.files) - 2; i >= 0 && ctx.Err() == nil; i-- {
		if _, err := os.Stat(r.files[i].Cache()); err != nil {
			r.digest(ctx, i)
		}
	}
}
