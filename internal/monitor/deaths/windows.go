package deaths

import (
	"time"

	"llmtop/internal/sample"
)

// Every length of time that the judging of deaths depends on is in this file.
const (
	// Things that one death sets off at once are this far apart at most.
	together = time.Second
	// Two llmtops place one event this far apart at most.
	sameMoment = 2 * time.Second
	// On a machine that is short of memory, the journal dates a line this much late.
	journalLag = 3 * time.Second
	// A large process takes this long to end once killed, and a busy daemon to tell of it. One that dumps core takes far longer.
	exitDelay = 8 * time.Second
	dumpDelay = time.Minute
	// earlyoom asks a process to end, which can take it this long.
	termDelay = 30 * time.Second
	// Whoever asked for a stop can wait this long for it.
	stopDelay = 10 * time.Minute
	// The kernel log's clock is this far off in a line from before llmtop began, and further between two llmtops.
	ringDrift  = 10 * time.Minute
	clockDrift = time.Hour
	// Ollama lists a model this long after its last use, runner or not.
	keepAlive = 5 * time.Minute

	// A death is held back this long for a slow source, and one that is in doubt longer.
	patience     = 3 * time.Second
	longPatience = 12 * time.Second
	// A kill is counted this long before its victim is seen to end.
	victimDelay = 300 * time.Millisecond
	// An account can be joined to others for this long after it was heard.
	keptFor = dumpDelay + longPatience
)

// runnerMissed is the monitor's own account of a model that is listed and has no runner.
const runnerMissed sample.Witness = "runner_missed"

// rule says how the accounts of one witness relate to the death that they tell of.
type rule struct {
	// rank orders the hearing, so that those who tell deaths apart best come first. Zero never opens a case.
	rank int
	// The death was at most this long before the account, or this long after it.
	before, after time.Duration
	// Accounts that follow each other within repeat are about one death. With none, each is about another.
	repeat time.Duration
	// proves is set when the account alone shows a kill for want of memory.
	proves bool
}

var rules = map[sample.Witness]rule{
	sample.KernelLog:      {rank: 1, before: journalLag, after: together, proves: true},
	sample.Oomd:           {rank: 1, before: journalLag, after: together, repeat: together, proves: true},
	sample.Earlyoom:       {rank: 1, before: together, after: termDelay, repeat: termDelay, proves: true},
	sample.GPULog:         {rank: 1, before: together, after: dumpDelay, repeat: 5 * time.Second},
	sample.KernelGroup:    {rank: 2, before: journalLag, after: together, proves: true},
	sample.UnitFailed:     {rank: 2, before: exitDelay, repeat: together, proves: true},
	sample.ContainerExit:  {rank: 3, before: exitDelay, after: together / 5},
	sample.UnitExit:       {rank: 3, before: exitDelay, after: together / 5, repeat: together / 10},
	sample.CgroupNotice:   {rank: 4, before: together, proves: true},
	sample.UnitOOM:        {rank: 4, before: journalLag, repeat: together, proves: true},
	sample.UnitOomd:       {rank: 4, before: exitDelay, repeat: together, proves: true},
	sample.ContainerOOM:   {rank: 5, before: exitDelay, after: together, repeat: together, proves: true},
	sample.CgroupCount:    {rank: 6, before: together, after: together, proves: true},
	sample.ContainerState: {rank: 7, before: journalLag, repeat: keptFor, proves: true},
	sample.HostCount:      {rank: 7, before: together, after: together},
	sample.ProcessEnd:     {rank: 8, before: journalLag, repeat: exitDelay},
	sample.WorkerLog:      {rank: 9, before: exitDelay, repeat: together},
	sample.UnitRestarted:  {rank: 9, before: exitDelay},
	runnerMissed:          {rank: 9, before: exitDelay, repeat: exitDelay},

	sample.LimitHit:       {before: together, after: journalLag},
	sample.CgroupChanged:  {before: together},
	sample.Segfault:       {before: journalLag, after: dumpDelay},
	sample.BadInstruction: {before: journalLag, after: dumpDelay},
	sample.GPUFault:       {before: journalLag, after: dumpDelay},
	sample.GPUNoMemory:    {before: journalLag, after: exitDelay},
	sample.ContainerStop:  {before: together, after: stopDelay},
	sample.UnitStop:       {after: stopDelay},
	sample.ContainerStart: {after: stopDelay},
	sample.UnitStart:      {after: stopDelay},
}

// span is the time in which something happened.
type span struct{ from, to time.Time }

// gap is zero for spans that overlap.
func (s span) gap(other span) time.Duration {
	return max(0, s.from.Sub(other.to), other.from.Sub(s.to))
}

func (s span) length() time.Duration { return s.to.Sub(s.from) }

// vague is a span too long to call a moment.
func (s span) vague() bool { return s.length() > 2*exitDelay }

func (s span) widened(before, after time.Duration) span {
	return span{s.from.Add(-before), s.to.Add(after)}
}

// spanOf is when an account says that it happened.
func spanOf(a sample.Account) span {
	s := span{a.Since, a.At}
	switch {
	case a.Stamp.IsZero() && a.Since.IsZero(), a.Since.After(a.At):
		s.from = a.At
	case a.Stamp.IsZero():
	case a.Stamp.After(a.At), a.Stamp.Before(a.Since):
		// The line was read within this span, so its stamp has drifted.
		if a.Since.IsZero() {
			s.from = a.At
		}
	default:
		s = span{a.Stamp, a.Stamp}
	}
	return s
}
