//go:build !linux

package probe

import (
	"context"
	"os"
	"time"

	"github.com/shirou/gopsutil/v4/net"
	"github.com/shirou/gopsutil/v4/process"

	"llmtop/internal/text"
)

func handle(pid int) *process.Process { return &process.Process{Pid: int32(pid)} }

func lastPID() string { return "" }

func listPIDs() []int {
	found, _ := process.Pids()
	pids := make([]int, len(found))
	for i, pid := range found {
		pids[i] = int(pid)
	}
	return pids
}

func readProcess(pid int) (Process, bool) {
	p := handle(pid)
	parent, err := p.Ppid()
	name, _ := p.Name()
	started, _ := p.CreateTime()
	return Process{PID: pid, Parent: int(parent), Name: text.Clean(name), Started: uint64(started)}, err == nil
}

func readArgs(pid int) []string {
	args, _ := handle(pid).CmdlineSlice()
	return args
}

// Environ is a process's environment; nil where it cannot be read.
func Environ(pid int) []string {
	env, _ := handle(pid).Environ()
	return env
}

// Dir is a process's working folder; empty where it cannot be read.
func Dir(pid int) string {
	dir, _ := handle(pid).Cwd()
	return dir
}

// CPUTime is a process's CPU time.
func CPUTime(pid int) (time.Duration, bool) {
	t, err := handle(pid).Times()
	if err != nil {
		return 0, false
	}
	return time.Duration((t.User + t.System) * float64(time.Second)), true
}

// ReadUse reports false for a process that has ended.
func ReadUse(pid int) (Use, bool) {
	memory, err := handle(pid).MemoryInfo()
	if err != nil {
		return Use{}, false
	}
	cpu, _ := CPUTime(pid)
	return Use{CPU: cpu, Resident: int64(memory.RSS)}, true
}

func holdsMemory(pid int) bool {
	_, ok := readProcess(pid)
	return ok
}

// RunsAsUs reports whether a process is of the user that llmtop runs as.
func RunsAsUs(pid int) bool {
	ids, err := handle(pid).Uids()
	return err == nil && len(ids) > 0 && int(ids[0]) == os.Geteuid()
}

// ListeningPorts asks lsof, which takes some tens of milliseconds.
func ListeningPorts(pid int) ([]int, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	sockets, err := net.ConnectionsPidWithContext(ctx, "tcp", int32(pid))
	var ports []int
	for _, s := range sockets {
		if s.Status == "LISTEN" {
			ports = append(ports, int(s.Laddr.Port))
		}
	}
	return ports, err
}
