package store

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/state"
)

const idTime = "20060102-150405"

// Writer saves one run as it grows. It holds a lock for as long as its process
// lives, which keeps the id its own and tells a killed run from a running one.
type Writer struct {
	ID    string
	store Store
	lock  *os.File
}

func (s Store) lockPath(id string) string { return filepath.Join(s.dir, "."+id+".lock") }

// Begin claims an id. A folder that cannot be written shows in Save, so that a
// run can still be measured and printed.
func (s Store) Begin(started time.Time) *Writer {
	w := &Writer{store: s}
	_ = os.MkdirAll(s.dir, 0o700)
	for {
		w.ID = fmt.Sprintf("%s-%04x", started.UTC().Format(idTime), rand.IntN(1<<16))
		lock, err := os.OpenFile(s.lockPath(w.ID), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err != nil {
			return w
		}
		w.lock = lock
		if _, err := os.Lstat(s.Path(w.ID)); err != nil {
			_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX) // without locks, a killed run stays "running"
			return w
		}
		w.Close()
	}
}

// Save replaces the run's file, or leaves it as it was.
func (w *Writer) Save(run record.Run) error {
	data, err := Encode(run)
	if err == nil {
		err = state.WriteFile(w.store.Path(w.ID), data)
	}
	if err != nil {
		return fmt.Errorf("cannot save the run: %w", err)
	}
	return nil
}

// Close lets go of the run.
func (w *Writer) Close() {
	if w.lock != nil {
		_ = os.Remove(w.lock.Name())
		_ = w.lock.Close()
		w.lock = nil
	}
}

// abandoned reports whether a run's writer died without closing.
func (s Store) abandoned(id string) bool {
	lock, err := os.Open(s.lockPath(id))
	if err != nil {
		return false
	}
	defer lock.Close()
	return syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil
}
