// Package oom reads what the kernel, systemd-oomd and earlyoom say of the processes that they kill.
package oom

import (
	"strconv"
	"strings"
	"time"

	"llmtop/internal/sample"
)

// The killers, by the names that they log under.
const (
	Kernel   = "kernel"
	Oomd     = "systemd-oomd"
	Earlyoom = "earlyoom"
)

// Kill is one killer's record of one kill. What it does not tell is zero.
type Kill struct {
	At time.Time
	By string
	// PID is in the machine's first PID namespace. Name has 15 characters at most.
	PID  int
	Name string
	// Cgroup is the victim's. systemd-oomd kills all that it holds.
	Cgroup string
	// LimitCgroup is the group whose limit was reached: "?" if untold, and empty when the machine ran out.
	LimitCgroup    string
	LimitBytes     int64
	AnonymousBytes int64
	Lines          []string
}

var (
	usageLine    = sample.Pattern(`^memory: usage \d+kB, limit (\d+)kB`)
	summaryLine  = sample.Pattern(`(?:,oom_memcg=(.*?))?,task_memcg=(.*?),task=`)
	oldTaskLine  = sample.Pattern(`^Task in (\S+) killed as a result of limit of (\S+)`)
	killedLine   = sample.Pattern(`^(?:[\w ()]+: )?Killed process (\d+) \((.*?)\),? .*anon-rss:(\d+)kB`)
	oomdLine     = sample.Pattern(`^(?:Killed (/.*?)|Marked (/.*?) for killing) due to `)
	earlyoomLine = sample.Pattern(`^sending SIG(?:TERM|KILL) to process (\d+) (?:uid \d+ )?"(.*?)":.*?VmRSS (\d+) MiB`)
)

// Parser gathers the lines of a kill. Its zero value is ready.
type Parser struct {
	open Kill
	// group is set while the kernel kills the rest of a cgroup along with its victim.
	group bool
	last  time.Time
}

// Line takes the next line that from logged, and returns the kill that it completes.
func (p *Parser) Line(at time.Time, from, text string) (Kill, bool) {
	switch from {
	case Kernel:
		return p.kernel(at, text)
	case Oomd:
		if m := oomdLine().FindStringSubmatch(text); m != nil {
			return Kill{At: at, By: Oomd, Cgroup: m[1] + m[2], Lines: []string{text}}, true
		}
	case Earlyoom:
		// The rest of its line is the victim's command line, with any secrets.
		if m := earlyoomLine().FindStringSubmatch(text); m != nil {
			return Kill{At: at, By: Earlyoom, PID: int(integer(m[1])), Name: m[2], AnonymousBytes: integer(m[3]) << 20, Lines: m[:1]}, true
		}
	}
	return Kill{}, false
}

func (p *Parser) kernel(at time.Time, text string) (Kill, bool) {
	// The kernel limits the rate of all but a kill's last line, so any of the others can be missing.
	if at.Sub(p.last).Abs() > 5*time.Second || strings.Contains(text, " invoked oom-killer: ") {
		p.open, p.group = Kill{}, false
	}
	k := &p.open
	switch {
	case strings.Contains(text, " invoked oom-killer: "):
	case strings.HasPrefix(text, "memory: usage "):
		if m := usageLine().FindStringSubmatch(text); m != nil {
			k.LimitBytes = integer(m[1]) << 10
		}
	case strings.HasPrefix(text, "oom-kill:"):
		if m := summaryLine().FindStringSubmatch(text); m != nil {
			k.LimitCgroup, k.Cgroup = m[1], m[2]
		}
	case strings.HasPrefix(text, "Task in "):
		if m := oldTaskLine().FindStringSubmatch(text); m != nil {
			k.Cgroup, k.LimitCgroup = m[1], m[2]
		}
	case strings.HasSuffix(text, "due to memory.oom.group set"):
		p.group = true
		return Kill{}, false
	case strings.Contains(text, "Killed process "):
		m := killedLine().FindStringSubmatch(text)
		if m == nil || p.group {
			return Kill{}, false
		}
		done := *k
		done.At, done.By, done.Lines = at, Kernel, append(done.Lines, text)
		done.PID, done.Name, done.AnonymousBytes = int(integer(m[1])), m[2], integer(m[3])<<10
		if done.LimitCgroup == "" && strings.HasPrefix(text, "Memory cgroup") {
			done.LimitCgroup = "?"
		}
		p.open, p.last = Kill{}, at
		return done, true
	default:
		return Kill{}, false
	}
	if p.last = at; len(k.Lines) < 4 {
		k.Lines = append(k.Lines, text)
	}
	return Kill{}, false
}

func integer(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64) // the patterns let only digits through
	return min(n, 1<<42)
}
