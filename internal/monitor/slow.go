package monitor

import "llmtop/internal/sample"

// baseline is a model's best saved speed, and how live speed compares.
type baseline struct{}

func (*baseline) set(*sample.Baseline) {}

func (s *server) closeBaseline(*model) {}
