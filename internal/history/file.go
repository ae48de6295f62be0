package history

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// Create returns a Writer for a recording of its own at path. It never
// overwrites one that holds anything.
func Create(path string) (*Writer, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	info, statErr := f.Stat()
	if statErr == nil && info.Mode().IsRegular() {
		if info.Size() > 0 {
			_ = f.Close()
			return nil, fmt.Errorf("%s exists: remove it, or name another file", path)
		}
		// An empty file can still be in use: another llmtop writes nothing until its first block is full.
		if errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
			_ = f.Close()
			return nil, fmt.Errorf("%w to %s: name another file", ErrTaken, path)
		}
		_ = f.Chmod(0o600) // not every file system has modes
	}
	return &Writer{sink: &file{f: f}}, nil
}

// file is a sink that is one file.
type file struct {
	f    *os.File
	size int64
}

func (f *file) prepare(time.Time) (bool, error) { return f.size == 0, nil }

func (f *file) append(b block, durable bool) error {
	if _, err := f.f.Write(b); err != nil {
		// Remove the half-written block. llmtop's reader would skip it, but zcat would stop there.
		_ = f.f.Truncate(f.size)
		return err
	}
	f.size += int64(len(b))
	if durable {
		_ = f.f.Sync() // pipes cannot
	}
	return nil
}

func (f *file) close() error { return f.f.Close() }
