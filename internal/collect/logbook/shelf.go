package logbook

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/engines"
	"llmtop/internal/probe/logs"
)

const (
	journalLines = 400
	maxFiles     = 64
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

type file struct {
	logs.File
	book *Book
	// named is set for one that the user gave, and read once its old lines are behind us.
	named, read bool
	// dated is the last time that one of those lines gave.
	dated time.Time
}

// NewShelf follows the files at these paths.
func NewShelf(all []engines.Engine, alarm func(), paths []string) *Shelf {
	s := &Shelf{engines: all, alarm: alarm, began: time.Now(), units: map[string]unit{}}
	for _, path := range paths {
		s.file(path).named = true
	}
	return s
}

func (s *Shelf) file(path string) *file {
	info, _ := os.Stat(path) // one that is not there yet is like no other
	for _, f := range s.files {
		if other, err := os.Stat(f.Path); f.Path == path || err == nil && info != nil && os.SameFile(info, other) {
			return f
		}
	}
	if i := slices.IndexFunc(s.files, func(f *file) bool { return !f.named }); len(s.files) >= maxFiles && i >= 0 {
		s.files = slices.Delete(s.files, i, i+1)
	}
	f := &file{File: logs.File{Path: path}, book: New(s.engines, s.alarm)}
	s.files = append(s.files, f)
	return f
}

// Named are the books of the files that the user gave.
func (s *Shelf) Named() (books []*Book) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.files {
		if f.named {
			books = append(books, f.book)
		}
	}
	return books
}

// Output is the book of the file that a process's errors go to, or nil.
func (s *Shelf) Output(pid int) *Book {
	link := "/proc/" + strconv.Itoa(pid) + "/fd/2"
	path, _ := os.Readlink(link) // another user's is closed to us
	theirs, err1 := os.Stat(link)
	ours, err2 := os.Stat(path)
	if err1 != nil || err2 != nil || !filepath.IsAbs(path) || !theirs.Mode().IsRegular() || !os.SameFile(theirs, ours) {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.file(path).book
}

// Read brings the files' books up to date.
func (s *Shelf) Read() {
	s.mu.Lock()
	files := slices.Clone(s.files)
	s.mu.Unlock()
	for _, f := range files {
		// A file that is missing is being rotated.
		_ = f.Read(func(changed time.Time, text string) { f.book.Add(s.timeOf(f, changed, text), text) })
		f.read = true
	}
}

// timeOf dates a line by its file's last change, unless it has a time of its own. What was there at first is of the past.
func (s *Shelf) timeOf(f *file, changed time.Time, text string) time.Time {
	if rest, ok := strings.CutPrefix(text, "time="); ok {
		stamp, _, _ := strings.Cut(rest, " ")
		if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil && !f.read {
			f.dated = at
		}
	}
	switch {
	case f.read:
		return changed
	case !f.dated.IsZero():
		return f.dated
	case changed.After(s.began):
		return s.began.Add(-time.Second)
	}
	return changed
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
		go func() {
			defer crash.Guard()
			followJournal(ctx, book, match)
		}()
	}
	return u.book
}

// Keep stops following the journals of all other books, as each takes a process.
func (s *Shelf) Keep(books []*Book) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for match, u := range s.units {
		if !slices.Contains(books, u.book) {
			u.stop()
			delete(s.units, match)
		}
	}
}

func followJournal(ctx context.Context, book *Book, match string) {
	var last time.Time
	var systemd supervisor
	add := func(e logs.Entry) {
		last = e.At
		book.Add(e.At, e.Text)
		if a, ok := systemd.hear(e); ok {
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
