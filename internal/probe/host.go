// Package probe reads the machine: its load, processes and sockets. Its
// subpackages read containers, GPUs and logs. It knows nothing of LLMs.
package probe

import (
	"bytes"
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/host"
	"github.com/shirou/gopsutil/v4/mem"

	"llmtop/internal/probe/sysfile"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// Hostname is the machine's name without its domain.
func Hostname() string {
	name, err := os.Hostname()
	name, _, _ = strings.Cut(text.Clean(name), ".")
	if err != nil || name == "" {
		return "localhost"
	}
	return name
}

// Boot says when the machine started, and names that boot where the system does.
func Boot(ctx context.Context) (at time.Time, id string) {
	if seconds, err := host.BootTimeWithContext(ctx); err == nil {
		at = time.Unix(int64(seconds), 0).UTC()
	}
	raw, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return at, text.Clean(string(raw))
}

// Machine reads the host's CPU time and memory.
func Machine(ctx context.Context) (sample.Machine, error) {
	// On Linux gopsutil reads the same two files, at several times the cost.
	var stat [256]byte
	var meminfo [1024]byte
	m, ok := parseMachine(sysfile.Read(stat[:], "/proc/stat"), sysfile.Read(meminfo[:], "/proc/meminfo"))
	if ok {
		return m, nil
	}
	return portableMachine(ctx)
}

// parseMachine takes the starts of Linux's /proc/stat and /proc/meminfo.
func parseMachine(stat, meminfo []byte) (m sample.Machine, ok bool) {
	const idle, iowait, steal = 4, 5, 8 // columns; the guests' times after these are counted in the first two
	const ticksPerSecond = 100
	line, _, _ := bytes.Cut(stat, []byte("\n"))
	columns := bytes.Fields(line)
	if len(columns) <= steal {
		return m, false
	}
	var busy, total float64
	for i := 1; i <= steal; i++ {
		ticks, _ := sysfile.Number(columns[i])
		total += float64(ticks) / ticksPerSecond
		if i != idle && i != iowait {
			busy += float64(ticks) / ticksPerSecond
		}
	}
	wholeLines := meminfo[:bytes.LastIndexByte(meminfo, '\n')+1]
	ok = true
	size := func(name string) int64 {
		kib, found := sysfile.Field(wholeLines, name)
		ok = ok && found
		return kib << 10
	}
	m = sample.Machine{
		CPUBusy: seconds(busy), CPUTotal: seconds(total), Cores: runtime.NumCPU(),
		MemoryTotal: size("MemTotal:"), SwapTotal: size("SwapTotal:"),
	}
	m.MemoryUsed = m.MemoryTotal - size("MemAvailable:")
	m.SwapUsed = m.SwapTotal - size("SwapFree:")
	return m, ok
}

func portableMachine(ctx context.Context) (sample.Machine, error) {
	memory, err := mem.VirtualMemoryWithContext(ctx)
	if err != nil {
		return sample.Machine{}, err
	}
	times, err := cpu.TimesWithContext(ctx, false)
	if err != nil || len(times) == 0 {
		return sample.Machine{}, errors.Join(err, errors.New("no CPU times"))
	}
	t := times[0]
	busy := t.User + t.Nice + t.System + t.Irq + t.Softirq + t.Steal
	m := sample.Machine{
		CPUBusy: seconds(busy), CPUTotal: seconds(busy + t.Idle + t.Iowait), Cores: runtime.NumCPU(),
		MemoryUsed: int64(memory.Total - memory.Available), MemoryTotal: int64(memory.Total),
		SwapUsed: int64(memory.SwapTotal - memory.SwapFree), SwapTotal: int64(memory.SwapTotal),
	}
	if runtime.GOOS != "linux" { // only there does the memory reading hold swap
		if swap, err := mem.SwapMemoryWithContext(ctx); err == nil {
			m.SwapUsed, m.SwapTotal = int64(swap.Used), int64(swap.Total)
		}
	}
	return m, nil
}

// Years of uptime on hundreds of cores pass a Duration's range; only differences matter.
func seconds(s float64) time.Duration {
	const wrap = 1 << 42 // milliseconds
	return time.Duration(int64(s*1000+0.5)%wrap) * time.Millisecond
}
