package history

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// ErrTaken says that a Writer leaves the store to another.
var ErrTaken = errors.New("another llmtop is recording")

// lock takes a store's lock, which the kernel frees however its holder ends.
func lock(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = f.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, ErrTaken
		}
		return nil, fmt.Errorf("lock %s: %w", f.Name(), err)
	}
	// The pid only informs doctor, and the disk may be full.
	_ = f.Truncate(0)
	_, _ = f.WriteString(strconv.Itoa(os.Getpid()))
	return f, nil
}

// Holder says whether a process is recording to the store in dir, and its pid if that is known.
func Holder(dir string) (pid int, recording bool) {
	f, err := os.Open(filepath.Join(dir, "lock"))
	if err != nil {
		return 0, false
	}
	defer f.Close()
	if !errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return 0, false
	}
	_, _ = fmt.Fscan(f, &pid)
	return pid, true
}

// Evict frees the store from a holder that is suspended. When that runs again, it leaves the store to its successor.
func Evict(dir string, pid int) {
	holder, recording := Holder(dir)
	if recording && holder == pid {
		_ = os.Remove(filepath.Join(dir, "lock"))
	}
}
