package logs

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// The most bytes that a Read takes from the end of a file: the first time, and each later time.
const (
	maxPast  = 256 << 10
	maxAdded = 8 << 20
)

// ErrNotFile is the error for a folder, a device or a pipe. Reading a pipe would take its lines from their reader.
var ErrNotFile = errors.New("not a regular file")

// File follows a log file by name, through rotation and truncation. It holds nothing open.
type File struct {
	Path string
	// Lost, if set, is called where lines can have been missed: in a flood, a rotation or a truncation.
	Lost func()

	seen    os.FileInfo
	offset  int64
	midLine bool
	lines   Splitter
}

// Read hands on the lines added since the last call, with the time of the file's last change.
func (f *File) Read(line func(changed time.Time, text string)) error {
	info, err := os.Stat(f.Path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return ErrNotFile
	}
	first := f.seen == nil
	replaced := !first && (!os.SameFile(f.seen, info) || info.Size() < f.offset)
	if replaced {
		f.offset, f.midLine, f.lines.part = 0, false, nil
		f.lost()
	}
	if !first && !replaced && info.Size() == f.offset {
		return nil
	}
	file, err := os.OpenFile(f.Path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	f.seen = info

	most := int64(maxAdded)
	if first {
		most = maxPast
	}
	if info.Size()-f.offset > most {
		f.offset, f.midLine, f.lines.part = info.Size()-most, true, []byte{' '}
		if !first {
			f.lost()
		}
	}
	f.lines.Line = func(text string) {
		// Skip a line whose start we missed: it could be part of a prompt, which can imitate any log line.
		if !f.midLine {
			line(info.ModTime(), text)
		}
		f.midLine = false
	}
	size := info.Size() - f.offset
	n, err := io.Copy(&f.lines, io.LimitReader(io.NewSectionReader(file, f.offset, size), size))
	f.offset += n
	return err
}

func (f *File) lost() {
	if f.Lost != nil {
		f.Lost()
	}
}
