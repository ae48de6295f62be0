package deaths

import (
	"cmp"
	"fmt"
	"syscall"

	"llmtop/internal/sample"
	"llmtop/internal/text/format"
)

// Victim names the process that died.
func (d Death) Victim() string {
	name := cmp.Or(d.Process, d.Subject.Engine, "the server")
	switch {
	case d.Role == Bystander:
		name = cmp.Or(d.Process, "another process")
	case d.Role == Runner && d.Process != "":
		name = "the runner, " + d.Process
	case d.Role == Runner:
		name = "the runner"
	}
	if d.PID != 0 {
		name += fmt.Sprintf(" (pid %d)", d.PID)
	}
	return name
}

// Summary says what happened, after the server's name. Context is that of the model, if it is known.
func (d Death) Summary(context *int64) string {
	if d.Unlisted {
		return "lost the runner of " + d.Subject.Model + ", which it still lists"
	}
	text := d.how()
	if !d.Certain && d.Cause != Unknown {
		text = "probably " + text
	}
	switch d.Role {
	case Runner:
		text = "runner " + text
	case Bystander:
		text = cmp.Or(d.Process, "a process") + " beside the server " + text
	}
	if d.Subject.Loading && d.Role != Bystander {
		if context != nil {
			text += ", loading " + tokens(*context) + " of context"
		} else {
			text += ", while loading"
		}
	}
	if d.UnitStopped {
		text += "; systemd then stopped the whole unit"
	}
	if !d.Earliest.IsZero() {
		text += " (exact time unknown)"
	}
	return text
}

func (d Death) how() string {
	const nearKill = "; some process was killed for want of memory, and whether it was this one is not known"
	switch d.Cause {
	case Limit:
		if d.Limit.Bytes == 0 {
			return "killed at the " + d.Limit.Of + "'s memory limit"
		}
		return "killed at the " + d.Limit.Of + "'s " + format.Size(d.Limit.Bytes) + " limit"
	case Machine:
		return "killed as the machine ran out of memory"
	case Memory:
		return "killed for want of memory"
	case Oomd, Earlyoom:
		return "killed by " + string(d.Cause) + " as memory ran short"
	case GPUMemory:
		return "ran out of GPU memory"
	case GPUFault:
		if d.Xid == 0 {
			return "crashed as the GPU hung or was reset"
		}
		return fmt.Sprintf("crashed on the GPU's error Xid %d%s", d.Xid, xidMeanings[d.Xid])
	case Segfault:
		return "crashed (segmentation fault)"
	case BadInstruction:
		return "crashed (illegal instruction)"
	case Signal:
		switch {
		case d.NearKill:
			return "killed by SIGKILL" + nearKill
		case d.ExitCode == sigkill:
			return "killed by SIGKILL, with no sign that memory ran out"
		}
		return fmt.Sprintf("crashed (%v)", syscall.Signal(d.ExitCode-signalled))
	case Exit:
		return fmt.Sprintf("exited with code %d", d.ExitCode)
	case Unknown:
		if d.Stalled {
			return "ended as it kept waiting for memory; whether systemd-oomd killed it is not known"
		}
		if d.NearKill {
			return "ended" + nearKill
		}
		return "ended unasked"
	}
	return "ended, and not for want of memory as it first seemed"
}

// xidMeanings has the errors that are common under inference.
var xidMeanings = map[int]string{
	13: " (a fault in its GPU code)", 31: " (a bad access to GPU memory)", 43: " (the GPU stopped its work)",
	48: " (a memory error that ECC could not correct)", 79: " (the GPU fell off the bus)",
	119: " (the GPU's firmware timed out)", 120: " (the GPU's firmware failed)",
}

// evidence lists what each source said, once.
func (j *Judge) evidence(c *deathCase, d Death) (said, killerLines []string) {
	said, killerLines = []string{}, []string{}
	for _, e := range c.accounts() {
		repeated := e.in == c && e != c.first(e.By)
		notTheCause := e == c.fault && d.Cause != e.rule.fault
		countedToo := e.By == sample.CgroupNotice && c.has(sample.CgroupCount)
		if repeated || notTheCause || countedToo || e.By == runnerMissed {
			continue
		}
		if isKiller(e) || e == c.fault || e.By == sample.KernelGroup {
			killerLines = append(killerLines, e.Lines...)
		}
		said = append(said, e.describe(e == c.count))
	}
	ownHit, _ := j.limitHits(c)
	if ownHit && d.Cause == Limit {
		said = append(said, "cgroup: it ran out of memory at its limit")
	}
	likelyKill := d.Cause.IsOOM() && !d.Certain
	inDoubt := d.Cause == Memory || d.NearKill || d.Stalled || likelyKill
	if inDoubt && !j.setting.SeesKernel {
		said = append(said, "kernel: its log, which names the victim and the cause, is open only to root and the group adm")
	}
	return said, killerLines
}

// describe is an account in words. Outside is set for a count that is not of the server's own cgroup.
func (e *entry) describe(outside bool) string {
	last := ""
	if len(e.Lines) > 0 {
		last = e.Lines[len(e.Lines)-1]
	}
	switch e.By {
	case sample.CgroupCount, sample.CgroupNotice:
		if outside {
			return "cgroup: the oom_kill count of " + e.Cgroup + " rose"
		}
		return "cgroup: its oom_kill count rose"
	case sample.HostCount:
		text := "/proc/vmstat: the machine's oom_kill count rose as the process ended"
		if e.legacy {
			text += "; with root, or in the group adm, llmtop can read whom the kernel killed"
		}
		return text
	case sample.ProcessEnd:
		return fmt.Sprintf("process: %s (pid %d) ended", e.Process, e.PID)
	case sample.ContainerOOM:
		return "container: oom event"
	case sample.ContainerState:
		return "container: OOMKilled is true"
	case sample.ContainerExit:
		return fmt.Sprintf("container: exit code %d, and no request to stop it", e.ExitCode)
	case sample.UnitExit, sample.UnitOOM, sample.UnitOomd, sample.UnitFailed, sample.UnitRestarted:
		return "systemd: " + last
	case sample.GPULog, sample.WorkerLog:
		return "log: " + last
	case sample.Oomd, sample.Earlyoom:
		return string(e.By) + ": " + last
	}
	return "kernel: " + last
}

func tokens(n int64) string {
	if n >= 1024 && n%1024 == 0 {
		return fmt.Sprintf("%dk", n/1024)
	}
	return fmt.Sprint(n, " tokens")
}
