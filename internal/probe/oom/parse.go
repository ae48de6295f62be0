// Package oom reads what the kernel, systemd-oomd and earlyoom say of the processes that they
// kill, and what the kernel says of bad accesses and of GPUs.
package oom

import (
	"strconv"
	"strings"
	"time"

	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// The killers, by the names that they log under.
const (
	Kernel   = "kernel"
	Oomd     = "systemd-oomd"
	Earlyoom = "earlyoom"
)

// The lines of one report follow each other within this.
const reportTime = 5 * time.Second

var (
	usageLine    = text.Pattern(`^memory: usage \d+kB, limit (\d+)kB`)
	summaryLine  = text.Pattern(`(?:,oom_memcg=(.*?))?,task_memcg=(.*?),task=`)
	oldTaskLine  = text.Pattern(`^Task in (\S+) killed as a result of limit of (\S+)`)
	killedLine   = text.Pattern(`^(?:[\w ()]+: )?Killed process (\d+) \((.*?)\),? .*anon-rss:(\d+)kB`)
	groupLine    = text.Pattern(`^Tasks in (.*) are going to be killed due to memory.oom.group set$`)
	oomdLine     = text.Pattern(`^(?:Killed (/.*?)|Marked (/.*?) for killing) due to `)
	earlyoomLine = text.Pattern(`^sending SIG(?:TERM|KILL) to process (\d+) (?:uid \d+ )?"(.*?)":.*?VmRSS (\d+) MiB`)
)

// Parser gathers the lines of a report. Its zero value is ready.
// In its accounts a PID is in the machine's first PID namespace, and a name has 15 characters at most.
type Parser struct {
	open sample.Account
	// group is set while the kernel kills the rest of a cgroup along with its victim.
	group bool
	last  time.Time
}

// Line takes the next line that from logged, and returns the account that it completes.
func (p *Parser) Line(at time.Time, from, text string) (sample.Account, bool) {
	switch from {
	case Kernel:
		if a, ok := fault(at, text); ok {
			return a, true
		}
		return p.kernel(at, text)
	case Oomd:
		if m := oomdLine().FindStringSubmatch(text); m != nil {
			return sample.Account{At: at, By: sample.Oomd, Cgroup: m[1] + m[2], Lines: []string{text}}, true
		}
	case Earlyoom:
		// The rest of its line is the victim's command line, with any secrets.
		if m := earlyoomLine().FindStringSubmatch(text); m != nil {
			return sample.Account{
				At: at, By: sample.Earlyoom, PID: int(integer(m[1])), Process: m[2], AnonymousBytes: integer(m[3]) << 20, Lines: m[:1],
			}, true
		}
	}
	return sample.Account{}, false
}

func (p *Parser) kernel(at time.Time, text string) (sample.Account, bool) {
	begins := strings.Contains(text, " invoked oom-killer: ")
	// The kernel rate-limits a kill's report, so any line but the last can be missing.
	if begins || at.Sub(p.last).Abs() > reportTime {
		p.open, p.group = sample.Account{}, false
	}
	a := &p.open
	switch {
	case begins:
	case strings.HasPrefix(text, "memory: usage "):
		if m := usageLine().FindStringSubmatch(text); m != nil {
			a.LimitBytes = integer(m[1]) << 10
		}
	case strings.HasPrefix(text, "oom-kill:"):
		if m := summaryLine().FindStringSubmatch(text); m != nil {
			a.LimitCgroup, a.Cgroup = m[1], m[2]
		}
	case strings.HasPrefix(text, "Task in "):
		if m := oldTaskLine().FindStringSubmatch(text); m != nil {
			a.Cgroup, a.LimitCgroup = m[1], m[2]
		}
	case strings.HasPrefix(text, "Tasks in "):
		return p.wholeGroup(at, text)
	case strings.Contains(text, "Killed process "):
		return p.killed(at, text)
	default:
		return sample.Account{}, false
	}
	p.last = at
	if len(a.Lines) < 4 {
		a.Lines = append(a.Lines, text)
	}
	return sample.Account{}, false
}

func (p *Parser) wholeGroup(at time.Time, text string) (sample.Account, bool) {
	m := groupLine().FindStringSubmatch(text)
	if m == nil {
		return sample.Account{}, false
	}
	p.group, p.last = true, at
	return sample.Account{By: sample.KernelGroup, At: at, Cgroup: m[1], Lines: []string{text}}, true
}

func (p *Parser) killed(at time.Time, text string) (sample.Account, bool) {
	m := killedLine().FindStringSubmatch(text)
	if m == nil || p.group {
		return sample.Account{}, false
	}
	a := p.open
	a.At, a.By, a.Lines = at, sample.KernelLog, append(a.Lines, text)
	a.PID, a.Process, a.AnonymousBytes = int(integer(m[1])), m[2], integer(m[3])<<10
	a.AtLimit = a.LimitCgroup != "" || strings.HasPrefix(text, "Memory cgroup")
	a.HostFull = !a.AtLimit
	p.open, p.last = sample.Account{}, at
	return a, true
}

func integer(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64) // the patterns let only digits through
	return min(n, 1<<42)
}
