package deaths

import (
	"time"

	"llmtop/internal/sample"
)

// Every length of time that the judging of deaths depends on is in this file.
const (
	// Sources that react to a death at once date it this far apart at most.
	together = time.Second
	// Two llmtops date one event this far apart at most.
	sameMoment = 2 * time.Second
	// On a machine that is short of memory, the journal dates a line this much late.
	journalLag = 3 * time.Second
	// A large process takes this long to end once killed, and a busy daemon to report it. Dumping core takes far longer.
	exitDelay = 8 * time.Second
	dumpDelay = time.Minute
	// earlyoom sends SIGTERM, after which a process can take this long to end.
	termDelay = 30 * time.Second
	// A server can take this long to end after a request to stop.
	stopDelay = 10 * time.Minute
	// The kernel log's clock can be off by ringDrift for a line from before llmtop began, and by clockDrift between two llmtops.
	ringDrift  = 10 * time.Minute
	clockDrift = time.Hour
	// Ollama lists a model this long after its last use, even if its runner has ended.
	keepAlive = 5 * time.Minute

	// A death is held back for patience while a slow source has yet to answer, or for longPatience if its cause is in doubt.
	patience     = 3 * time.Second
	longPatience = 12 * time.Second
	// The kernel counts a kill this long before its victim is seen to end.
	victimDelay = 300 * time.Millisecond
	// An account is kept this long after it arrived, so that later ones can join it.
	keptFor = dumpDelay + longPatience
)

// runnerMissed is the monitor's own account of a model that is listed and has no runner.
const runnerMissed sample.Witness = "runner_missed"

// rule says how the accounts of one witness relate to the death that they tell of.
type rule struct {
	// rank is the order in which accounts are sorted into cases: those that tell deaths apart best come first.
	// An account of rank zero opens no case, and only explains another.
	rank int
	// The death was at most this long before the account, or this long after it.
	before, after time.Duration
	// Accounts that follow each other within repeat are about one death. If it is zero, each is about a different one.
	repeat time.Duration
	// proves is set when the account alone shows a kill for want of memory.
	proves bool
	// fault is the cause that a kernel's line on a crash or a GPU stands for.
	fault Cause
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
	sample.Segfault:       {before: journalLag, after: dumpDelay, fault: Segfault},
	sample.BadInstruction: {before: journalLag, after: dumpDelay, fault: BadInstruction},
	sample.GPUFault:       {before: journalLag, after: dumpDelay, fault: GPUFault},
	sample.GPUNoMemory:    {before: journalLag, after: exitDelay, fault: GPUMemory},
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

// vague reports whether the span is too long to give an event a time.
func (s span) vague() bool { return s.length() > 2*exitDelay }

func instant(t time.Time) span { return span{t, t} }

// spanOf is when an account says that it happened. The kernel log's stamp counts only
// if it lies within the time in which the line was read, since that clock drifts.
func spanOf(a sample.Account) span {
	switch {
	case a.Since.After(a.At):
		return instant(a.At)
	case !a.Stamp.IsZero() && !a.Stamp.After(a.At) && !a.Stamp.Before(a.Since):
		return instant(a.Stamp)
	case a.Since.IsZero():
		return instant(a.At)
	}
	return span{a.Since, a.At}
}
