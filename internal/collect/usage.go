package collect

import (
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
