package monitor

import "llmtop/internal/sample"

// deaths is what a host remembers of kills, and of memory on its way to one.
type deaths struct{}

func (h *host) applyDeath(sample.Sample) (urgent bool) { return false }

func (h *host) closeDeaths() {}

func (s *server) wentDown(problem string) { s.raise(WentDown, "", "is down: "+problem) }

func (s *server) runnerGone(m *model) {
	s.raise(Crash, m.Name, "lost the runner of "+m.Name+", which it still lists")
}

// describeRisk runs last on a server's first entry.
func (s *server) describeRisk(*Server) {}
