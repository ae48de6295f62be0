package oom

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"llmtop/internal/probe/logs"
	"llmtop/internal/probe/sysfile"
	"llmtop/internal/probe/systemd"
	"llmtop/internal/sample"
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
	buf    []byte
	parser Parser
}

// OpenRing opens the log under root, which is "/" outside tests.
func OpenRing(root string) (*Ring, error) {
	fd, err := syscall.Open(filepath.Join(root, "dev/kmsg"), syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return &Ring{fd: fd, buf: make([]byte, 8<<10)}, nil
}

// Read returns what was logged since the last call, and never waits. The log's clock stops
// while the machine sleeps, so an account's time can be later than the truth.
func (r *Ring) Read() []sample.Account {
	var accounts []sample.Account
	records := logs.Splitter{Line: func(record string) {
		head, text, _ := strings.Cut(record, ";")
		fields := strings.Split(head, ",")
		// Priorities from 8 up mark lines that a program wrote into the log.
		if len(fields) < 3 || len(fields[0]) != 1 || fields[0] > "7" {
			return
		}
		micros, _ := strconv.ParseInt(fields[2], 10, 64) // the kernel writes a number there
		at := logs.MonotonicZero().Add(time.Duration(micros) * time.Microsecond)
		if a, ok := r.parser.Line(at, Kernel, text); ok {
			accounts = append(accounts, a)
		}
	}}
	for {
		n, err := syscall.Read(r.fd, r.buf)
		if errors.Is(err, syscall.EPIPE) { // lines were overwritten before we read them
			continue
		}
		if n <= 0 {
			return accounts
		}
		_, _ = records.Write(r.buf[:n])
	}
}

// Close frees the log.
func (r *Ring) Close() error { return syscall.Close(r.fd) }

// KernelMatch selects the kernel's lines in the journal. Any user could write under its name.
const KernelMatch = "_TRANSPORT=kernel"

// Logged is an account from the journal, with the id of the boot that it is from.
type Logged struct {
	sample.Account
	Boot string
}

// Journal is what the journal holds on deaths since a time, over reboots too, oldest first.
type Journal struct {
	Accounts []Logged
	// Open is set if it had any line for us, and HasKernel if it had one of the kernel's.
	Open, HasKernel bool
}

// Sources are those that a reading of the journal takes in, beside systemd and the killers in user space.
type Sources struct{ Kernel, Podman bool }

// ReadJournal reads what bears on deaths.
func ReadJournal(ctx context.Context, since time.Time, also Sources) (j Journal, err error) {
	// Without --reverse, systemd before 254 gives the oldest of too many lines.
	args := []string{fmt.Sprintf("--since=@%d", since.Unix()), "--reverse", "--lines=20000"}
	args = append(args, systemd.JournalMatch...)
	args = append(args, "+", "_SYSTEMD_UNIT=systemd-oomd.service", "+", "_SYSTEMD_UNIT=earlyoom.service")
	if also.Kernel {
		args = append(args, "+", KernelMatch)
	}
	if also.Podman {
		args = slices.Concat(args, []string{"+"}, systemd.PodmanMatch)
	}
	var entries []logs.Entry
	err = logs.Journal(ctx, func(e logs.Entry) {
		j.Open = true
		j.HasKernel = j.HasKernel || e.From == Kernel
		if e.From != Kernel || mayMatter(e.Text) {
			entries = append(entries, e)
		}
	}, args...)
	var parser Parser
	for _, e := range slices.Backward(entries) {
		a, ok := systemd.ReadLine(e)
		if !ok {
			a, ok = systemd.ReadPodman(e)
		}
		if !ok {
			a, ok = parser.Line(e.At, e.From, e.Text)
		}
		if ok {
			j.Accounts = append(j.Accounts, Logged{a, e.Boot})
		}
	}
	return j, err
}

// mayMatter keeps a busy kernel's other lines out of memory.
func mayMatter(text string) bool {
	var alone Parser
	_, complete := alone.Line(time.Time{}, Kernel, text)
	return complete || len(alone.open.Lines) > 0
}
