package history

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Limits bound a store. The oldest files go first.
type Limits struct {
	Age   time.Duration `json:"age"`
	Bytes int64         `json:"bytes"`
}

// DefaultLimits hold two weeks of a few busy servers.
var DefaultLimits = Limits{Age: 14 * 24 * time.Hour, Bytes: 500e6}

const (
	nameTime  = "20060102T150405Z"
	extension = ".jsonl.gz"
	// A file is closed at this age or size. Only closed files have a cached summary, so this bounds a reader's work.
	fileTime  = time.Hour
	fileBytes = 384 << 10
	// settleTime is how long after a start the clock is trusted to say that files are old enough to delete.
	settleTime = 30 * time.Minute
)

// File is one recording in a store.
type File struct {
	Path string
	Size int64
	// Began is the start of its first block, and Written the time of its last write.
	Began, Written time.Time
	// number orders the files, as the clock may have jumped between them.
	number int
}

// Cache is where a summary of the file may be kept. It is deleted with the
// file, and counts toward the store's size.
func (f File) Cache() string { return strings.TrimSuffix(f.Path, extension) + ".cache" }

// List returns a store's files in the order of their writing.
func List(dir string) ([]File, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var files []File
	for _, entry := range entries {
		digits, rest, _ := strings.Cut(entry.Name(), "-")
		number, err := strconv.Atoi(digits)
		began, timeErr := time.Parse(nameTime+extension, rest)
		if err != nil || timeErr != nil {
			continue
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			files = append(files, File{filepath.Join(dir, entry.Name()), info.Size(), began, info.ModTime(), number})
		}
	}
	slices.SortStableFunc(files, func(a, b File) int { return cmp.Compare(a.number, b.number) })
	return files, nil
}

// OpenStore returns a Writer for the store in dir. It writes only while no
// other does, and takes over when that one ends. Each time it begins a file it
// calls rotated, which may be nil.
func OpenStore(dir string, limits Limits, rotated func()) *Writer {
	return &Writer{sink: &store{dir: dir, limits: limits, rotated: rotated, began: time.Now()}}
}

type store struct {
	dir     string
	limits  Limits
	rotated func()
	began   time.Time

	lock *os.File
	// tried and refusal are of the last attempt that failed.
	tried   time.Time
	refusal error

	file   *file
	opened time.Time
}

func (s *store) prepare(t time.Time) (bool, error) {
	if s.refusal != nil && t.Sub(s.tried).Abs() < time.Second/2 {
		return false, s.refusal
	}
	s.tried, s.refusal = t, s.ready(t)
	if s.refusal != nil {
		return false, s.refusal
	}
	return s.file.prepare(t)
}

func (s *store) ready(t time.Time) (err error) {
	if s.lock != nil && !inPlace(s.lock) {
		_ = s.close()
	}
	if s.lock == nil {
		s.lock, err = lock(s.dir)
		if err != nil {
			return err
		}
	}
	if s.file != nil {
		age := t.Sub(s.opened)
		// If the clock was set back, begin a new file, so that no file covers the same time twice.
		spent := age < -blockTime || age >= min(fileTime, s.limits.Age/4) || s.file.size >= min(fileBytes, s.limits.Bytes/8)
		hasRoom := !spent || s.file.size == 0
		if hasRoom && inPlace(s.file.f) {
			return nil
		}
		_ = s.file.close()
		s.file = nil
	}
	return s.rotate(t)
}

func (s *store) rotate(t time.Time) error {
	files, err := List(s.dir)
	if err != nil {
		return err
	}
	number := 1
	if len(files) > 0 {
		number = files[len(files)-1].number + 1
		s.prune(files)
		s.removeLeftovers()
	}
	name := fmt.Sprintf("%06d-%s%s", number, t.UTC().Format(nameTime), extension)
	f, err := os.OpenFile(filepath.Join(s.dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	s.file, s.opened = &file{f: f}, t
	if s.rotated != nil {
		s.rotated()
	}
	return nil
}

// prune deletes the oldest files until the rest, and one more, are within the limits.
func (s *store) prune(files []File) {
	// A clock that jumps ahead must not wipe the store: go by the time that has
	// really passed, and by the newest file while the clock may be yet to be set.
	ran := time.Since(s.began)
	now := s.began.Round(0).Add(ran)
	newest := files[len(files)-1].Written
	if ran < settleTime && newest.Before(now) {
		now = newest
	}
	wall := time.Now()
	if wall.Before(now) {
		now = wall
	}
	// A file dated in the future takes the next file's date. Otherwise it and all later files would never expire.
	for i := len(files) - 2; i >= 0; i-- {
		if files[i].Written.After(wall) {
			files[i].Written = files[i+1].Written
		}
	}
	total := min(fileBytes, s.limits.Bytes/8)
	for i, f := range files {
		if info, err := os.Stat(f.Cache()); err == nil {
			files[i].Size += info.Size()
		}
		total += files[i].Size
	}
	for _, f := range files {
		if total <= s.limits.Bytes && now.Sub(f.Written) <= s.limits.Age {
			return
		}
		_ = os.Remove(f.Cache())
		_ = os.Remove(f.Path)
		total -= f.Size
	}
}

// removeLeftovers deletes the half-written copies that a kill left behind while a file was packed or summarised.
func (s *store) removeLeftovers() {
	entries, _ := os.ReadDir(s.dir) // the next file tries again
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") || !strings.HasSuffix(entry.Name(), ".tmp") {
			continue
		}
		info, err := entry.Info()
		if err == nil && time.Since(info.ModTime()) > fileTime {
			_ = os.Remove(filepath.Join(s.dir, entry.Name()))
		}
	}
}

func (s *store) append(b block, durable bool) error { return s.file.append(b, durable) }

func (s *store) close() (err error) {
	if s.file != nil {
		err = s.file.close()
	}
	if s.lock != nil {
		_ = s.lock.Close()
	}
	s.file, s.lock = nil, nil
	return err
}

// inPlace says whether f still has its name: users do clear out the folder.
func inPlace(f *os.File) bool {
	held, err := f.Stat()
	named, nameErr := os.Stat(f.Name())
	return err == nil && nameErr == nil && os.SameFile(held, named)
}
