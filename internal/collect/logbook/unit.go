package logbook

import (
	"strconv"
	"strings"

	"llmtop/internal/probe/logs"
	"llmtop/internal/sample"
)

var (
	mainExit  = sample.Pattern(`^\S+: Main process exited, code=(exited|killed|dumped), status=(\d{1,3})/`)
	askedStop = sample.Pattern(`^Stopping |^\S+: Sent signal SIG(?:KILL|TERM|INT|QUIT) to main process `)
)

// supervisor reads what systemd itself says in a unit's journal.
type supervisor struct {
	// stopping is set from a request to end the unit until it next starts.
	stopping bool
}

// hear reports the end of the unit's main process, if nobody asked for it.
func (s *supervisor) hear(e logs.Entry) (sample.Account, bool) {
	if e.From != "systemd" {
		return sample.Account{}, false
	}
	switch match := mainExit().FindStringSubmatch(e.Text); {
	case askedStop().MatchString(e.Text):
		s.stopping = true
	case strings.HasPrefix(e.Text, "Starting "), strings.HasPrefix(e.Text, "Started "):
		s.stopping = false
	case match != nil && !s.stopping:
		code, _ := strconv.Atoi(match[2]) // the pattern allows only digits
		if match[1] != "exited" {
			code += 128
		}
		return sample.Account{By: sample.UnitExit, At: e.At, ExitCode: code}, sample.Failure(code)
	}
	return sample.Account{}, false
}
