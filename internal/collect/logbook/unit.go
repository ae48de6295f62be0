package logbook

import (
	"llmtop/internal/probe/logs"
	"llmtop/internal/probe/systemd"
	"llmtop/internal/sample"
)

// supervisor reads what systemd itself says in a unit's journal.
type supervisor struct{}

func (supervisor) hear(e logs.Entry) (sample.Account, bool) { return systemd.ReadLine(e) }
