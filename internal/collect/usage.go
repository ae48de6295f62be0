package collect

import (
	"llmtop/internal/discover"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
)

// usageOf sums a server's processes. It reports false if none is left.
func usageOf(pids []int) (usage sample.Usage, alive bool) {
	sum := func(total **int64, part *int64) {
		if part == nil {
			return
		}
		if *total == nil {
			*total = new(int64)
		}
		**total += *part
	}
	for _, pid := range pids {
		use, ok := probe.ReadUse(pid)
		if !ok {
			continue
		}
		alive = true
		usage.CPU += use.CPU
		usage.Memory += use.Resident
		sum(&usage.Anonymous, use.Anonymous)
		sum(&usage.Mapped, use.Mapped)
		sum(&usage.Swap, use.Swap)
		sum(&usage.MajorFaults, use.MajorFaults)
	}
	return usage, alive
}

// addProcessFigures adds what only a server's processes tell, and not its cgroup.
func addProcessFigures(usage *sample.Usage, at discover.Location) {
	for _, pid := range at.PIDs {
		wait, ok := probe.CPUWait(pid)
		if ok {
			usage.CPUWait += wait
		}
		if !at.Alone { // its Memory is already the processes' own
			continue
		}
		resident, ok := probe.Resident(pid)
		if ok {
			usage.Resident += resident
		}
	}
}
