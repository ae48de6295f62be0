package probe

import (
	"maps"
	"time"

	"llmtop/internal/crash"
)

// A scan waits this long for one process's command line, and twice that for all that are slow.
const commandPatience = 150 * time.Millisecond

// command is a process's command line and environment, if they are to be kept.
type command struct {
	args, env []string
	// empty is set for a process that has no command line.
	empty bool
}

// commandReader reads command lines without ever being held up for long. The kernel reads them from the
// process's memory, under a lock that a process can hold for minutes: while it maps a model from
// a hung mount, pins memory for a GPU, or is swapped out.
type commandReader struct {
	read func(pid int) command
	// late has the reads that a scan gave up on, by instance. Each blocks a thread, so it is not started again.
	late map[string]chan command
	// timeouts counts those of this scan.
	timeouts int
}

func (r *commandReader) beginScan() {
	r.timeouts = 0
	if len(r.late) > 1024 { // answers for processes that have ended, which nobody collects
		maps.DeleteFunc(r.late, func(_ string, answer chan command) bool { return len(answer) > 0 })
	}
}

// of returns a process's command, or false while that is still being read. A later call gets the result.
func (r *commandReader) of(p Process) (found command, answered bool) {
	instance := p.Instance()
	if answer := r.late[instance]; answer != nil {
		select {
		case found = <-answer:
			delete(r.late, instance)
			return found, true
		default:
			return command{}, false
		}
	}
	answer := make(chan command, 1)
	crash.Go(func() { answer <- r.read(p.PID) })
	if r.timeouts < 2 {
		select {
		case found = <-answer:
			return found, true
		case <-time.After(commandPatience):
			r.timeouts++
		}
	}
	if r.late == nil {
		r.late = map[string]chan command{}
	}
	r.late[instance] = answer
	return command{}, false
}
