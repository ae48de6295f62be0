package ui

import (
	"slices"

	"llmtop/internal/monitor"
)

func (m *model) hostOf(s *monitor.Server) *monitor.Host {
	for i := range m.shown.Hosts {
		if m.shown.Hosts[i].Name == s.Host {
			return &m.shown.Hosts[i]
		}
	}
	return &monitor.Host{Name: s.Host}
}

// outage tells in full why a host is down, for which the header has little room.
func outage(h *monitor.Host) string { return h.Name + " is down: " + *h.Problem }

// problemOf is for a server that has one. Its host's comes first, as the cause.
func (m *model) problemOf(s *monitor.Server) string {
	if h := m.hostOf(s); h.Problem != nil {
		return outage(h)
	}
	return *s.Problem
}

func (m *model) gpusOf(s *monitor.Server) (gpus []monitor.GPU) {
	for _, gpu := range m.hostOf(s).GPUs {
		if slices.Contains(s.GPUs, gpu.Index) {
			gpus = append(gpus, gpu)
		}
	}
	return gpus
}

// bandwidthOf is that of the first device that holds the model.
func (m *model) bandwidthOf(s *monitor.Server) *monitor.Bandwidth {
	if gpus := m.gpusOf(s); len(gpus) > 0 {
		return gpus[0].Bandwidth
	}
	return m.hostOf(s).Bandwidth
}

// hostInView is the selected server's, or else the first.
func (m *model) hostInView() *monitor.Host {
	if s := m.selectedServer(); s != nil {
		return m.hostOf(s)
	}
	return &m.shown.Hosts[0]
}
