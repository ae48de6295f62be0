// Package systemd reads what systemd says of its units: in the journal, and through systemctl.
package systemd

import (
	"fmt"
	"strconv"
	"strings"

	"llmtop/internal/probe/logs"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// JournalMatch selects the system manager's lines on kills, exits and failures, by their ids in systemd's catalog.
var JournalMatch = []string{
	"_PID=1",
	"MESSAGE_ID=fe6faa94e7774663a0da52717891d8ef", // the kernel killed in a unit
	"MESSAGE_ID=d989611b15e44c9dbf31e3c81256e4ed", // systemd-oomd did
	"MESSAGE_ID=98e322203f7a4ed290d09fe03c09fe15", // a unit's process exited
	"MESSAGE_ID=d9b373ed55a64feb8242e02dbe79a49c", // a unit failed
}

const signalled = 128

var (
	mainExit   = text.Pattern(`^Main process exited, code=(exited|killed|dumped), status=(\d{1,3})/`)
	sentSignal = text.Pattern(`^Sent signal SIG(?:KILL|TERM|INT|QUIT) to main process `)
)

// ReadLine understands systemd's own lines. Those on a start or a stop do not always name their unit.
func ReadLine(e logs.Entry) (sample.Account, bool) {
	if e.From != "systemd" {
		return sample.Account{}, false
	}
	a := sample.Account{At: e.At}
	unit, raw, _ := strings.Cut(e.Text, ": ")
	exit := mainExit().FindStringSubmatch(raw)
	switch {
	case strings.HasPrefix(e.Text, "Stopping "), sentSignal().MatchString(raw):
		return sample.Account{By: sample.UnitStop, At: e.At}, true
	case strings.HasPrefix(e.Text, "Starting "), strings.HasPrefix(e.Text, "Started "):
		return sample.Account{By: sample.UnitStart, At: e.At}, true
	case exit != nil:
		a.By = sample.UnitExit
		a.ExitCode, _ = strconv.Atoi(exit[2]) // the pattern allows only digits
		if exit[1] != "exited" {
			a.ExitCode += signalled
		}
	case strings.HasPrefix(raw, "systemd-oomd killed "):
		a.By = sample.UnitOomd
	case strings.Contains(raw, "OOM killer") && strings.Contains(raw, "this unit"):
		a.By = sample.UnitOOM
	case strings.HasPrefix(raw, "Failed with result 'oom-kill'"):
		a.By = sample.UnitFailed
	default:
		return sample.Account{}, false
	}
	a.Unit, a.Lines = text.Clean(unit), []string{text.Scrub(e.Text)}
	a.Ref = fmt.Sprint(a.Unit, " ", e.At.UnixMicro())
	return a, true
}
