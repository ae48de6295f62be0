package monitor

import "llmtop/internal/sample"

// devices is what is known of a host's GPUs and bandwidths.
type devices struct{}

// ceiling is what a model's ceiling and verdict remember between rounds.
type ceiling struct{}

func (h *host) applyDevice(sample.Sample) {}

func (h *host) describeDevices(*Host) {}

func (s *server) closeCeiling(*model) {}

// describeCeiling runs last on each entry; the model is nil where the entry has none.
func (s *server) describeCeiling(*model, *Server) {}
