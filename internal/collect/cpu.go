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

// cpuWatch tells from CPU time whether processes have done anything, so that an
// idle server is never asked: each question adds to its log and keeps it awake.
type cpuWatch struct {
	used time.Duration
	at   time.Time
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

// cpuWait is how long the processes could have run, but had no core. It is zero where the system does not tell.
func cpuWait(pids []int) (total time.Duration) {
	for _, pid := range pids {
		wait, _ := probe.CPUWait(pid)
		total += wait
	}
	return total
}

// worked reports whether the processes worked since the last call or reset.
func (w *cpuWatch) worked(pids []int) bool {
	before, since := w.used, w.at
	w.reset(pids)
	used, span := w.used-before, w.at.Sub(since)
	w.load = float64(used) / float64(max(span, 1))
	w.noise *= noiseDecay
	return since.IsZero() || used < 0 || used > leastWork+time.Duration(w.noise*float64(span))
}

// reset leaves out what our own questions cost them.
func (w *cpuWatch) reset(pids []int) { w.used, w.at = cpuTime(pids), time.Now() }

// learnNoise learns that the CPU time of the last round was no work: a driver's thread, or another monitor.
func (w *cpuWatch) learnNoise() {
	if w.load < mostNoise {
		w.noise = min(max(w.noise, 2*w.load), mostNoise)
	}
}
