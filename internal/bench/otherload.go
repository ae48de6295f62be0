package bench

import (
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"

	"llmtop/internal/monitor"
)

// machineCores counts all of the machine's, as its CPU use does, also where llmtop may use only some.
var machineCores = sync.OnceValue(func() int {
	n, _ := cpu.Counts(true)
	return max(n, runtime.NumCPU())
})

// otherLoad is the CPU that neither the server nor llmtop used, in percent of one core.
// The snapshot holds only that server's entries. It is nil for a server that is out of sight.
func otherLoad(s monitor.Snapshot, own float64) *float64 {
	if len(s.Servers) == 0 || s.Servers[0].CPUPercent == nil {
		return nil
	}
	i := slices.IndexFunc(s.Hosts, func(h monitor.Host) bool { return h.Name == s.Servers[0].Host })
	if i < 0 || s.Hosts[i].CPUPercent == nil {
		return nil
	}
	all := *s.Hosts[i].CPUPercent * float64(machineCores())
	return new(max(0, all-*s.Servers[0].CPUPercent-own))
}

// ownLoad follows llmtop's own use of the CPU.
type ownLoad struct {
	at   time.Time
	used time.Duration
}

// percent is of one core, since the last call; 0 at the first.
func (o *ownLoad) percent() float64 {
	before := *o
	o.at, o.used = time.Now(), cpuTime(syscall.RUSAGE_SELF)
	if before.at.IsZero() || !o.at.After(before.at) {
		return 0
	}
	return 100 * float64(o.used-before.used) / float64(o.at.Sub(before.at))
}

func cpuTime(who int) time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(who, &usage) // it fails only for another who
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// LoadMeter measures the machine's load around programs that llmtop starts and waits for.
type LoadMeter struct {
	at                     time.Time
	machine, own, children time.Duration
}

// leastMetered is many ticks of the clock that the machine's CPU time is counted in.
const leastMetered = 200 * time.Millisecond

// StartLoadMeter takes the first reading.
func StartLoadMeter() LoadMeter {
	m := LoadMeter{at: time.Now(), own: cpuTime(syscall.RUSAGE_SELF), children: cpuTime(syscall.RUSAGE_CHILDREN)}
	times, err := cpu.Times(false)
	if err == nil && len(times) > 0 {
		t := times[0]
		m.machine = time.Duration((t.User + t.Nice + t.System + t.Irq + t.Softirq + t.Steal) * float64(time.Second))
	}
	return m
}

// Read gives the CPU that the programs which have ended since used, and what
// all others did, in percent of one core. Both are nil after too short a time.
func (m LoadMeter) Read() (programs, others *float64) {
	now := StartLoadMeter()
	elapsed := now.at.Sub(m.at)
	if elapsed < leastMetered || m.machine == 0 || now.machine == 0 {
		return nil, nil
	}
	used := now.children - m.children
	rest := now.machine - m.machine - used - (now.own - m.own)
	return new(100 * float64(used) / float64(elapsed)), new(max(0, 100*float64(rest)/float64(elapsed)))
}
