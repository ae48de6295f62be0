package probe

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"llmtop/internal/probe/sysfile"
	"llmtop/internal/text"
)

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// lastPID changes whenever a process or thread is made.
func lastPID() string {
	var buf [128]byte
	text := sysfile.Read(buf[:], "/proc/loadavg")
	return string(text[bytes.LastIndexByte(text, ' ')+1:])
}

func listPIDs() []int {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	pids := make([]int, 0, len(names))
	for _, name := range names {
		if name[0] > '9' {
			continue
		}
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// stat is the fields of /proc/PID/stat that are used here.
type stat struct {
	name                                     string
	parent, majorFaults, ticks, started, rss int64
	dead                                     bool
}

func readStat(pid int) (stat, bool) {
	var buf [1024]byte
	return parseStat(sysfile.Read(buf[:], procPath(pid, "stat")))
}

// The name can hold spaces and brackets, so fields count from the last bracket.
func parseStat(text []byte) (stat, bool) {
	open, end := bytes.IndexByte(text, '('), bytes.LastIndexByte(text, ')')
	if open < 0 || end < open {
		return stat{}, false
	}
	s := stat{name: string(text[open+1 : end])}
	field := 2
	for word := range bytes.FieldsSeq(text[end+1:]) {
		field++
		switch field {
		case 3:
			s.dead = word[0] == 'Z' || word[0] == 'X'
		case 4:
			s.parent = number(word)
		case 12:
			s.majorFaults = number(word)
		case 14, 15:
			s.ticks += number(word)
		case 22:
			s.started = number(word)
		case 24:
			s.rss = number(word)
			return s, true
		}
	}
	return stat{}, false
}

func number(word []byte) int64 {
	n, _ := strconv.ParseInt(string(word), 10, 64)
	return n
}

func readProcess(pid int) (Process, bool) {
	s, ok := readStat(pid)
	return Process{PID: pid, Parent: int(s.parent), Name: text.Clean(s.name), Started: uint64(s.started)}, ok && !s.dead
}

func readArgs(pid int) []string {
	var buf [16 << 10]byte
	return splitNUL(sysfile.Read(buf[:], procPath(pid, "cmdline")))
}

func splitNUL(text []byte) []string {
	text = bytes.TrimRight(text, "\x00")
	if len(text) == 0 {
		return nil
	}
	return strings.Split(string(text), "\x00")
}

// Environ is a process's environment; nil for another user's.
func Environ(pid int) []string {
	text, _ := os.ReadFile(procPath(pid, "environ"))
	return splitNUL(text)
}

// Dir is a process's working folder; empty for another user's.
func Dir(pid int) string {
	dir, _ := os.Readlink(procPath(pid, "cwd"))
	return dir
}

// CPUTime is a process's CPU time in nanoseconds, which anyone may read; the
// ticks in /proc would miss a short request.
func CPUTime(pid int) (time.Duration, bool) {
	const schedulerClock = 2
	var t unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &t); err == nil {
		return time.Duration(t.Nano()), true
	}
	s, ok := readStat(pid)
	return time.Duration(s.ticks) * 10 * time.Millisecond, ok
}

// ReadUse reports false for a process that has ended.
func ReadUse(pid int) (Use, bool) {
	s, ok := readStat(pid)
	if !ok || s.dead {
		return Use{}, false
	}
	use := Use{Resident: s.rss * int64(os.Getpagesize()), MajorFaults: &s.majorFaults}
	use.CPU, _ = CPUTime(pid)
	var buf [4096]byte
	status := sysfile.Read(buf[:], procPath(pid, "status"))
	if resident := kibField(status, "VmRSS:"); resident != nil {
		use.Resident = *resident
	}
	use.Anonymous, use.Mapped, use.Swap = kibField(status, "RssAnon:"), kibField(status, "RssFile:"), kibField(status, "VmSwap:")
	// Shared memory cannot be dropped either, and pinned GPU buffers count as it.
	if shared := kibField(status, "RssShmem:"); shared != nil && use.Anonymous != nil {
		*use.Anonymous += *shared
	}
	return use, true
}

func kibField(status []byte, key string) *int64 {
	if kib, ok := sysfile.Field(status, key); ok {
		return new(kib << 10)
	}
	return nil
}

func holdsMemory(pid int) bool {
	s, ok := readStat(pid)
	return ok && !s.dead && s.rss > 0
}

// RunsAsUs reports whether a process is of the user that llmtop runs as.
func RunsAsUs(pid int) bool {
	var buf [4096]byte
	status := sysfile.Read(buf[:], procPath(pid, "status"))
	_, line, _ := bytes.Cut(status, []byte("\nUid:\t"))
	ours := strconv.Itoa(os.Geteuid()) + "\t"
	return bytes.HasPrefix(line, []byte(ours+ours)) // the real id, and the effective one
}

// ListeningPorts is for systems that cannot list all sockets at once, which Linux can.
func ListeningPorts(int) ([]int, error) { return nil, errors.ErrUnsupported }
