// Package replay runs recordings through the monitor: to replay them, to fill the
// charts, and to say what happened.
package replay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"llmtop/internal/history"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/sample"
)

// warmUp is how much the monitor must have seen to say of a moment what it said
// live: a post-mortem and a stall each look back a minute.
const warmUp = 90 * time.Second

// Recording is a store's files, or one file, as they were when it was opened.
type Recording struct {
	files []history.File
	// dir is the store's folder.
	dir string
	// data is a recording that is in no store.
	data []byte
	// lost is what Lost returns.
	lost string
}

// OpenStore opens the history in dir, which may be empty.
func OpenStore(dir string) (*Recording, error) {
	files, err := history.List(dir)
	return &Recording{files: files, dir: dir}, err
}

// growing says whether an llmtop is recording to the store.
func (r *Recording) growing() bool {
	_, recording := history.Holder(r.dir)
	return recording
}

// OpenFile opens one recording, or a store where path is a folder.
func OpenFile(path string) (*Recording, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return OpenStore(path)
	}
	r := &Recording{files: []history.File{{Path: path, Size: info.Size()}}}
	if !info.Mode().IsRegular() {
		r.data, err = readPipe(path)
		if err != nil {
			return nil, err
		}
	}
	return r, r.with(0, func(src io.Reader) error {
		if _, err := history.Measure(src); err != nil {
			return fmt.Errorf("%s %w", path, err)
		}
		return nil
	})
}

// readPipe reads all of what cannot be read twice.
func readPipe(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	const most = 256 << 20
	data, err := io.ReadAll(io.LimitReader(f, most+1))
	if len(data) > most {
		return nil, fmt.Errorf("%s gives over 256 MiB: save it as a file, and name that", path)
	}
	return data, err
}

// FromBytes opens a recording that is in memory.
func FromBytes(data []byte) *Recording { return &Recording{files: make([]history.File, 1), data: data} }

// with opens file i and passes it to use. A file that was pruned meanwhile, or is empty
// or unreadable, must not keep the others from being read.
func (r *Recording) with(i int, use func(io.Reader) error) error {
	if r.data != nil {
		return use(bytes.NewReader(r.data))
	}
	f, err := os.Open(r.files[i].Path)
	if err != nil {
		return err
	}
	defer f.Close()
	return use(io.LimitReader(f, r.files[i].Size))
}

func (r *Recording) measure(i int) (span history.Span) {
	_ = r.with(i, func(src io.Reader) (err error) {
		span, err = history.Measure(src)
		return err
	})
	return span
}

// Span is from the first moment recorded to the last; zero where there is none.
func (r *Recording) Span() (span history.Span) {
	for i := 0; i < len(r.files) && span.First.IsZero(); i++ {
		span.First = r.measure(i).First
	}
	for i := len(r.files) - 1; i >= 0 && span.Last.IsZero(); i-- {
		span.Last = r.measure(i).Last
	}
	return span
}

// Interval is the time between rounds, as it was at the start.
func (r *Recording) Interval(ctx context.Context) (interval time.Duration) {
	r.Each(ctx, time.Time{}, func(_ *monitor.Snapshot, d time.Duration) bool {
		interval = d
		return d == 0
	})
	return max(interval, time.Second)
}

// fileAt is the file to begin with for the monitor to be warm at t.
func (r *Recording) fileAt(t time.Time) int {
	i := len(r.files) - 1
	for i > 0 && r.files[i].Began.After(t.Add(-warmUp)) {
		i--
	}
	return max(i, 0)
}

// playback is one pass of a monitor over samples.
type playback struct {
	reader   history.Reader
	monitor  monitor.Monitor
	interval time.Duration
	// started, if set, is told of each collector's start.
	started func(sample.Sample)
}

// play gives file i's snapshots to visit, and says whether it wanted them all.
func (p *playback) play(ctx context.Context, r *Recording, i int, visit func(*monitor.Snapshot) bool) (more bool, err error) {
	more = true
	err = r.with(i, func(src io.Reader) error {
		return p.reader.Read(src, func(s sample.Sample) bool {
			if s.Start != nil {
				p.interval = s.Start.Interval
				if p.started != nil {
					p.started(s)
				}
			}
			if snapshot, due := p.monitor.Feed(s); due {
				more = ctx.Err() == nil && visit(&snapshot)
			}
			return more
		})
	})
	return more, err
}

// Losses is what could not be read of a recording.
type Losses struct {
	DamagedBytes int64
	// Unread is why the last file that was passed over was.
	Unread error
}

// Each gives visit the snapshots from a moment on, or all of them where that is
// zero, until it returns false.
func (r *Recording) Each(ctx context.Context, from time.Time, visit func(s *monitor.Snapshot, interval time.Duration) bool) (lost Losses) {
	var p playback
	i := 0
	if !from.IsZero() {
		i, p.reader.From = r.fileAt(from), from.Add(-warmUp)
	}
	for more := true; more && i < len(r.files); i++ {
		var err error
		more, err = p.play(ctx, r, i, func(s *monitor.Snapshot) bool {
			if s.Time.Before(from) {
				return true
			}
			from = time.Time{} // the clock may go back later
			return visit(s, p.interval)
		})
		if errors.Is(err, history.ErrNewer) {
			lost.Unread = fmt.Errorf("%s %w", r.files[i].Path, err)
		} else if err != nil && !errors.Is(err, history.ErrNotRecording) {
			lost.Unread = err
		}
	}
	lost.DamagedBytes = p.reader.Damaged
	return lost
}

// Detail is a stretch of time at the finest resolution that a timeline has for its length.
func (r *Recording) Detail(ctx context.Context, from, to time.Time) *timeline.Timeline {
	var t timeline.Timeline
	r.Each(ctx, from, func(s *monitor.Snapshot, interval time.Duration) bool {
		if s.Time.After(to) {
			return false
		}
		t.Add(s, interval)
		return true
	})
	return &t
}
