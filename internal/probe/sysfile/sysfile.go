// Package sysfile reads the kernel's small text files, under /proc and /sys.
package sysfile

import (
	"bytes"
	"strconv"
	"syscall"
)

// Read fills buf at most, and gives nothing for a file that cannot be read. It goes
// around os.File, which would register each of these files with the poller.
func Read(buf []byte, path string) []byte {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	n, _ := syscall.Read(fd, buf)
	_ = syscall.Close(fd)
	return buf[:max(n, 0)]
}

// Number reads a count, which is never negative.
func Number(text []byte) (int64, bool) {
	n, err := strconv.ParseInt(string(bytes.TrimSpace(text)), 10, 64)
	if err != nil || n < 0 {
		return 0, false
	}
	return n, true
}

// Field reads the count on the line whose first word is key, and leaves out any unit.
func Field(text []byte, key string) (int64, bool) {
	for line := range bytes.Lines(text) {
		wordEnds := len(line) > len(key) && (line[len(key)] == ' ' || line[len(key)] == '\t')
		if wordEnds && string(line[:len(key)]) == key {
			digits, _, _ := bytes.Cut(bytes.TrimSpace(line[len(key):]), []byte{' '})
			return Number(digits)
		}
	}
	return 0, false
}
