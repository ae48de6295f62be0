package cgroup

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"llmtop/internal/probe/sysfile"
)

// The kernel writes "no limit" as one of several huge numbers, all above unlimited.
const unlimited = 1 << 60

// Memory is a group's memory, in bytes.
type Memory struct {
	// Used leaves out inactive page cache, as docker stats does.
	Used int64
	// Anonymous cannot be dropped: heap, shared memory and locked pages.
	Anonymous int64
	// Mapped is page cache that processes have mapped.
	Mapped int64
	// Split says that Anonymous and Mapped are known. Podman's API gives only a total.
	Split bool
	Swap  *int64
	// Reread and MajorFaults are cumulative. Reread counts page cache that was
	// dropped and then needed again.
	Reread      *int64
	MajorFaults *int64
}

// Split derives a group's memory from its total and its memory.stat, of either version.
func Split(total int64, stat func(key string) (int64, bool)) Memory {
	first := func(keys ...string) *int64 {
		for _, key := range keys {
			// On v1 only the total_ figures take in the groups below.
			for _, spelling := range []string{"total_" + key, key} {
				if n, ok := stat(spelling); ok {
					return &n
				}
			}
		}
		return nil
	}
	get := func(keys ...string) int64 {
		if n := first(keys...); n != nil {
			return *n
		}
		return 0
	}
	m := Memory{
		Used:        total,
		Anonymous:   get("active_anon") + get("inactive_anon") + get("unevictable"),
		Split:       first("active_anon") != nil,
		Swap:        first("swap"),
		MajorFaults: first("pgmajfault"),
	}
	inactive := get("inactive_file")
	if inactive < total {
		m.Used -= inactive
	}
	// The kernel's figure takes in mapped shared memory and locked files, which cannot be dropped.
	m.Mapped = min(get("mapped_file", "file_mapped"), inactive+get("active_file"))
	if pages := first("workingset_refault_file", "workingset_refault"); pages != nil {
		m.Reread = new(*pages * int64(os.Getpagesize()))
	}
	return m
}

// Memory reads the group's memory. It reports false for a group that has gone or is hidden.
func (g Group) Memory() (Memory, bool) {
	total, ok := g.number("memory.usage_in_bytes", "memory.current")
	if !ok {
		return Memory{}, false
	}
	var buf [4096]byte
	stat := read(g.tree.locate(g.Path), "memory.stat", buf[:])
	m := Split(total, func(key string) (int64, bool) { return sysfile.Field(stat, key) })
	if swap, ok := g.number("", "memory.swap.current"); ok {
		m.Swap = &swap
	}
	return m, len(stat) > 0
}

// CPU is the time that the group's processes have run for.
func (g Group) CPU() (time.Duration, bool) {
	var buf [512]byte
	if g.v1 {
		ns, ok := sysfile.Number(read(g.cpuDir, "cpuacct.usage", buf[:]))
		return time.Duration(ns), ok
	}
	us, ok := sysfile.Field(read(g.tree.locate(g.Path), "cpu.stat", buf[:]), "usage_usec")
	return time.Duration(us) * time.Microsecond, ok
}

// Instance tells apart the groups that have had the same path. It is zero for one that has gone.
func (g Group) Instance() uint64 {
	var dir syscall.Stat_t
	if syscall.Stat(g.tree.locate(g.Path), &dir) != nil {
		return 0
	}
	return dir.Ino
}

// Limit is the tightest memory limit on a group.
type Limit struct {
	// Group is the one that sets it, which can be an ancestor.
	Group Group
	Bytes int64
	// Swap is how much swap it may use besides; math.MaxInt64 for all that there is.
	Swap int64
}

// Limit reports false for a group that has none.
func (g Group) Limit() (Limit, bool) {
	best := Limit{Bytes: unlimited, Swap: math.MaxInt64}
	for more := true; more; g, more = g.parent() {
		limit, ok := g.number("memory.limit_in_bytes", "memory.max")
		if ok && limit < best.Bytes {
			best.Group, best.Bytes = g, limit
		}
		if swap, ok := g.number("memory.memsw.limit_in_bytes", "memory.swap.max"); ok && swap < unlimited {
			if g.v1 {
				swap -= limit
			}
			best.Swap = max(0, min(best.Swap, swap))
		}
	}
	return best, best.Bytes < unlimited
}

// High is the tightest memory.high on a group: past it the kernel slows it down, and kills nothing.
// It reports false for a group that has none.
func (g Group) High() (Limit, bool) {
	best := Limit{Bytes: unlimited}
	for more := true; more; g, more = g.parent() {
		high, ok := g.number("", "memory.high")
		if ok && high < best.Bytes {
			best.Group, best.Bytes = g, high
		}
	}
	return best, best.Bytes < unlimited
}

// KillsAll reports whether the kernel kills all of the group along with its victim, as Kubernetes has it.
func (g Group) KillsAll() bool {
	n, _ := g.number("", "memory.oom.group")
	return n == 1
}

// Throttles counts the times that the group was slowed down at its memory.high.
func (g Group) Throttles() (int64, bool) {
	var buf [512]byte
	return sysfile.Field(read(g.tree.locate(g.Path), "memory.events", buf[:]), "high")
}

// Stalled is how long all of the group's running processes have waited for memory at once,
// which is what systemd-oomd acts on.
func (g Group) Stalled() (time.Duration, bool) {
	if g.v1 {
		return 0, false
	}
	var buf [256]byte
	_, full, _ := bytes.Cut(read(g.tree.locate(g.Path), "memory.pressure", buf[:]), []byte("full "))
	_, total, _ := bytes.Cut(full, []byte("total="))
	micros, ok := sysfile.Number(total)
	return time.Duration(micros) * time.Microsecond, ok
}

func (g Group) number(v1, v2 string) (int64, bool) {
	name := v2
	if g.v1 {
		name = v1
	}
	var buf [32]byte
	return sysfile.Number(read(g.tree.locate(g.Path), name, buf[:]))
}

// read gives nothing for a group that is hidden, or a file that its version lacks.
func read(dir, name string, buf []byte) []byte {
	if dir == "" || name == "" {
		return nil
	}
	return sysfile.Read(buf, filepath.Join(dir, name))
}
