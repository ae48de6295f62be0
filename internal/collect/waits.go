package collect

import (
	"llmtop/internal/discover"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
)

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
