package logbook

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/engines"
	"llmtop/internal/probe/logs"
	"llmtop/internal/probe/systemd"
)

const (
	journalLines  = 400
	maxSpareFiles = 16
)

// Shelf holds the books of the logs that are files or in the journal. Its methods may be called from any goroutine.
type Shelf struct {
	engines []engines.Engine
	alarm   func()
	began   time.Time

	mu    sync.Mutex
	files []*file
	units map[string]unit
}

type unit struct {
	book *Book
	stop context.CancelFunc
}

// NewShelf follows the files at these real paths.
func NewShelf(all []engines.Engine, alarm func(), paths []string) *Shelf {
	s := &Shelf{engines: all, alarm: alarm, began: time.Now(), units: map[string]unit{}}
	for _, path := range paths {
		s.file(path, nil).named = true
	}
	return s
}

// Unit is the book of a systemd unit's journal, which is followed until ctx ends or Keep leaves it out.
func (s *Shelf) Unit(ctx context.Context, name string, user bool) *Book {
	match := "--unit=" + name
	if user {
		match = "--user-unit=" + name
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	u, ok := s.units[match]
	if !ok {
		u.book = New(s.engines, s.alarm)
		ctx, u.stop = context.WithCancel(ctx)
		s.units[match] = u
		book := u.book
		crash.Go(func() {
			followJournal(ctx, book, match)
		})
	}
	return u.book
}

// Keep stops following the journals of all other books, as each takes a process.
func (s *Shelf) Keep(books []*Book) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropFiles(books)
	for match, u := range s.units {
		if !slices.Contains(books, u.book) {
			u.stop()
			delete(s.units, match)
		}
	}
}

func followJournal(ctx context.Context, book *Book, match string) {
	var last time.Time
	add := func(e logs.Entry) {
		last = e.At
		book.Add(e.At, e.Text)
		a, ofSystemd := systemd.ReadLine(e)
		if ofSystemd {
			book.mu.Lock()
			defer book.mu.Unlock()
			book.tell(a, e.Text)
		}
	}
	_ = logs.Journal(ctx, add, match, "--lines="+strconv.Itoa(journalLines)) // doctor tells of a journal that cannot be read
	// With no line we have no access, and a journalctl that waits would only take memory.
	for !last.IsZero() && ctx.Err() == nil {
		since := last
		_ = logs.Journal(ctx, func(e logs.Entry) {
			if e.At.After(since) {
				add(e)
			}
		}, match, "--follow", "--lines=100")
		select {
		case <-ctx.Done():
		case <-time.After(time.Minute):
		}
	}
}
