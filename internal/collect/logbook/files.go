package logbook

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"llmtop/internal/background"
	"llmtop/internal/probe/logs"
)

// Read waits this long for the files. A slower one counts in a later round.
const readPatience = 400 * time.Millisecond

// file is a log file, and how far it has been read.
type file struct {
	path string
	book *Book
	// named is set for one that the user gave.
	named bool
	// descriptor leads to the file that its server holds open, whatever has become of its name.
	descriptor atomic.Pointer[string]

	// reading is set by the one goroutine that may use the rest.
	reading atomic.Bool
	reader  logs.File
	// caughtUp is set once the file's old lines have been read. dated is the last timestamp found in those.
	caughtUp bool
	dated    time.Time
}

// file returns the file at path, adding it if it is new. A new file's lines go into book, or into a new Book if that is nil.
func (s *Shelf) file(path string, book *Book) *file {
	if i := slices.IndexFunc(s.files, func(f *file) bool { return f.path == path }); i >= 0 {
		return s.files[i]
	}
	if book == nil {
		book = New(s.engines, s.alarm)
	}
	f := &file{path: path, book: book, reader: logs.File{Lost: book.markLost}}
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

// Output is the one book of the files that a process writes to, or nil if there are none.
func (s *Shelf) Output(pid int) (book *Book) {
	outputs := logs.Outputs(pid)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, output := range outputs {
		f := s.file(output.Path, book)
		f.descriptor.Store(&output.Descriptor)
		if book == nil {
			book = f.book
		}
	}
	return book
}

// File is the book of the file at a path.
func (s *Shelf) File(path string) *Book {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.file(path, nil).book
}

// Read brings the files' books up to date. A file on a hung mount holds up one goroutine, and nothing else.
func (s *Shelf) Read() {
	s.mu.Lock()
	files := slices.Clone(s.files)
	s.mu.Unlock()
	if len(files) == 0 {
		return
	}
	// One goroutine serves all files. The next round's skips the one in which this one is stuck.
	new(background.Single).Run(readPatience, func() {
		for _, f := range files {
			if f.reading.CompareAndSwap(false, true) {
				f.read(s.began)
				f.reading.Store(false)
			}
		}
	})
}

func (f *file) read(began time.Time) {
	add := func(changed time.Time, text string) {
		f.book.add(written{at: f.timeOf(changed, began, text), changed: changed, past: !f.caughtUp}, text)
	}
	defer func() { f.caughtUp = true }()
	if descriptor := f.descriptor.Load(); descriptor != nil {
		f.reader.Path = *descriptor
		if f.reader.Read(add) == nil {
			return
		}
		// Its server has ended, and another process may get that PID.
		f.descriptor.CompareAndSwap(descriptor, nil)
	}
	f.reader.Path = f.path
	_ = f.reader.Read(add) // a file that is missing is being rotated
}

// timeOf dates a line by its file's last change. What was there at first is of the past, unless it has a time of its own.
func (f *file) timeOf(changed, began time.Time, text string) time.Time {
	if f.caughtUp {
		return changed
	}
	if rest, ok := strings.CutPrefix(text, "time="); ok {
		stamp, _, _ := strings.Cut(rest, " ")
		if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
			f.dated = at
		}
	}
	switch {
	case !f.dated.IsZero():
		return f.dated
	case changed.After(began):
		return began.Add(-time.Second)
	}
	return changed
}

// dropFiles forgets the oldest files that no server writes to, past a number that lets the dead keep theirs for a while.
func (s *Shelf) dropFiles(inUse []*Book) {
	spare := len(s.files) - len(inUse) - maxSpareFiles
	s.files = slices.DeleteFunc(s.files, func(f *file) bool {
		drop := spare > 0 && !f.named && !slices.Contains(inUse, f.book)
		if drop {
			spare--
		}
		return drop
	})
}
