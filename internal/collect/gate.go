package collect

import (
	"time"

	"llmtop/internal/probe"
)

const (
	// The shortest request takes more CPU time than this.
	leastWork = time.Millisecond
	// Background use is learnt up to this share of a core, and slowly forgotten.
	mostNoise  = 0.05
	noiseDecay = 0.995
)

// gate tells from CPU time whether processes have done anything, so that an
// idle server is never asked: each question adds to its log and keeps it awake.
type gate struct {
	cpu time.Duration
	at  time.Time
	// load and noise are shares of a core: in the last round, and when idle.
	load, noise float64
}

func cpuTime(pids []int) (total time.Duration) {
	for _, pid := range pids {
		cpu, _ := probe.CPUTime(pid)
		total += cpu
	}
	return total
}

// stirred reports whether the processes worked since the last call or reset.
func (g *gate) stirred(pids []int) bool {
	before, since := g.cpu, g.at
	g.reset(pids)
	used, span := g.cpu-before, g.at.Sub(since)
	g.load = float64(used) / float64(max(span, 1))
	g.noise *= noiseDecay
	return since.IsZero() || used < 0 || used > leastWork+time.Duration(g.noise*float64(span))
}

// reset leaves out what our own questions cost them.
func (g *gate) reset(pids []int) { g.cpu, g.at = cpuTime(pids), time.Now() }

// falseAlarm learns that the last stir was no work: a driver's thread, or another monitor.
func (g *gate) falseAlarm() {
	if g.load < mostNoise {
		g.noise = min(max(g.noise, 2*g.load), mostNoise)
	}
}
