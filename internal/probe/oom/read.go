package oom

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"llmtop/internal/probe/logs"
	"llmtop/internal/probe/sysfile"
)

// Counter reads how many processes the kernel has killed since boot. It needs no rights.
type Counter struct {
	fd  int
	buf []byte
}

// OpenCounter opens the counter under root, which is "/" outside tests.
func OpenCounter(root string) (*Counter, error) {
	fd, err := syscall.Open(filepath.Join(root, "proc/vmstat"), syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return &Counter{fd: fd, buf: make([]byte, 8<<10)}, nil
}

// Read reports false on kernels before 4.13.
func (c *Counter) Read() (int64, bool) {
	n, _ := syscall.Pread(c.fd, c.buf, 0)
	return sysfile.Field(c.buf[:max(n, 0)], "oom_kill")
}

// Close frees the counter.
func (c *Counter) Close() error { return syscall.Close(c.fd) }

// SamePIDs reports whether the PIDs in the kernel's log are those that we see, which they are not in a container.
func SamePIDs(root string) bool {
	namespace, _ := os.Readlink(filepath.Join(root, "proc/self/ns/pid"))
	return namespace == "pid:[4026531836]" // the first namespace always has this number
}

// Ring reads the kernel's log, from its oldest line on. That often needs root.
type Ring struct {
	fd     int
	parser Parser
}

// OpenRing opens the log under root, which is "/" outside tests.
func OpenRing(root string) (*Ring, error) {
	fd, err := syscall.Open(filepath.Join(root, "dev/kmsg"), syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return &Ring{fd: fd}, nil
}

// Read returns the kills logged since the last call, and never waits.
func (r *Ring) Read() []Kill {
	// The log's clock stops while the machine sleeps, so kills from before a sleep seem later than they were.
	var up unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &up) // this clock is always there
	booted := time.Now().Round(0).Add(-time.Duration(up.Nano()))
	var kills []Kill
	records := logs.Splitter{Line: func(record string) {
		head, text, _ := strings.Cut(record, ";")
		fields := strings.Split(head, ",")
		// Priorities from 8 up mark lines that a program wrote into the log.
		if len(fields) < 3 || len(fields[0]) != 1 || fields[0] > "7" {
			return
		}
		micros, _ := strconv.ParseInt(fields[2], 10, 64) // the kernel writes a number there
		at := booted.Add(time.Duration(micros) * time.Microsecond)
		if kill, ok := r.parser.Line(at, Kernel, text); ok {
			kills = append(kills, kill)
		}
	}}
	buf := make([]byte, 8<<10)
	for {
		n, err := syscall.Read(r.fd, buf)
		if errors.Is(err, syscall.EPIPE) { // lines were overwritten before we read them
			continue
		}
		if n <= 0 {
			return kills
		}
		_, _ = records.Write(buf[:n])
	}
}

// Close frees the log.
func (r *Ring) Close() error { return syscall.Close(r.fd) }

// Journal returns the kills that these killers wrote to the journal since a time, over reboots too.
func Journal(ctx context.Context, since time.Time, killers ...string) ([]Kill, error) {
	args := []string{fmt.Sprintf("--since=@%d", since.Unix()), "--lines=20000"}
	for _, killer := range killers {
		args = append(args, "SYSLOG_IDENTIFIER="+killer)
	}
	var parser Parser
	var kills []Kill
	err := logs.Journal(ctx, func(e logs.Entry) {
		if kill, ok := parser.Line(e.At, e.From, e.Text); ok {
			kills = append(kills, kill)
		}
	}, args...)
	return kills, err
}
