package inquest

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"

	"llmtop/internal/sample"
	"llmtop/internal/units"
)

// Report is a case in words.
type Report struct {
	// Message goes after the server's name.
	Message, Victim string
	Evidence        []string
	// KillerLines are what the kernel, systemd-oomd or earlyoom logged.
	KillerLines []string
	// LimitBytes is zero for none.
	LimitBytes int64
	Advice     string
	// Fatal is set when the server itself died.
	Fatal bool
}

// facts are what a case's witnesses say together.
type facts struct {
	sample.Account
	*sample.Death
	cause Cause
	// killer is set for one in user space.
	killer sample.Witness
	// limit names the limit that was reached, if one was.
	limit string
}

// Report tells of a case. Context is the model's, where its flags do not give it.
func (c *Case) Report(d *sample.Death, context *int64) Report {
	f := c.facts(d)
	r := Report{Victim: cmp.Or(f.Process, d.Engine, "the server"), LimitBytes: f.LimitBytes, Evidence: []string{}, KillerLines: []string{}}
	if f.Worker {
		r.Victim = "the runner"
		if f.Process != "" {
			r.Victim += ", " + f.Process
		}
	}
	if f.Bystander {
		r.Victim = cmp.Or(f.Process, "another process")
	}
	if f.PID != 0 {
		r.Victim += fmt.Sprintf(" (pid %d)", f.PID)
	}
	for _, a := range c.accounts {
		r.Evidence = append(r.Evidence, evidence(a))
		if a.By == sample.KernelLog || a.By == sample.Oomd || a.By == sample.Earlyoom {
			r.KillerLines = append(r.KillerLines, a.Lines...)
		}
	}
	if d.Settings != nil && d.Settings.Context != nil && *d.Settings.Context > 0 {
		context = d.Settings.Context
	}
	r.Fatal = !f.Worker && !f.Bystander
	r.Message, r.Advice = f.message(c.Certain(), context), f.advice(context)
	if _, vague := c.Earliest(); vague {
		r.Message += " (exact time unknown)"
	}
	return r
}

func (c *Case) facts(d *sample.Death) facts {
	f := facts{Death: d, cause: c.Cause()}
	for _, a := range c.accounts {
		f.PID, f.Process, f.ExitCode = cmp.Or(f.PID, a.PID), cmp.Or(f.Process, a.Process), cmp.Or(f.ExitCode, a.ExitCode)
		f.LimitBytes, f.AnonymousBytes = cmp.Or(f.LimitBytes, a.LimitBytes), cmp.Or(f.AnonymousBytes, a.AnonymousBytes)
		f.Worker, f.Bystander, f.HostFull = f.Worker || a.Worker, f.Bystander || a.Bystander, f.HostFull || a.HostFull
		if a.By == sample.Oomd || a.By == sample.Earlyoom {
			f.killer = a.By
		}
	}
	// The killer knows its victim, where the others can only infer.
	if i := slices.IndexFunc(c.accounts, func(a sample.Account) bool { return a.PID != 0 }); i >= 0 {
		f.Worker, f.Bystander = c.accounts[i].Worker, c.accounts[i].Bystander
	} else if _, ended := c.exit(); ended && f.cause == Memory {
		f.Worker, f.Bystander = false, false
	}
	of := "cgroup"
	if d.Container != "" {
		of = "container"
	}
	if d.Limit != nil && (f.LimitBytes == 0 || f.LimitBytes == d.Limit.Bytes) {
		f.LimitBytes, of = d.Limit.Bytes, d.Limit.Of
	}
	switch _, logged := c.by(sample.KernelLog); {
	case f.HostFull || f.killer != "":
	case f.LimitBytes > 0:
		f.limit = "the " + of + "'s " + units.Size(f.LimitBytes) + " limit"
	case logged:
		f.limit = "the " + of + "'s memory limit"
	}
	return f
}

func (f facts) message(certain bool, context *int64) string {
	var text string
	switch {
	case f.cause == GPUMemory:
		text = "ran out of GPU memory"
	case f.cause == Crash && f.ExitCode == killedCode:
		text = "killed by SIGKILL, with no sign that memory ran out"
	case f.cause == Crash && f.ExitCode > 128 && f.ExitCode < 160:
		text = fmt.Sprintf("crashed (%v)", syscall.Signal(f.ExitCode-128))
	case f.cause == Crash && f.ExitCode != 0:
		text = fmt.Sprintf("exited with code %d", f.ExitCode)
	case f.cause == Crash:
		text = "ended unasked"
	case f.killer != "":
		text = "killed by " + string(f.killer) + " as memory ran short"
	case f.limit != "":
		text = "killed at " + f.limit
	case f.HostFull:
		text = "killed as the machine ran out of memory"
	default:
		text = "killed for want of memory"
	}
	if !certain {
		text = "probably " + text
	}
	if f.Worker {
		text = "runner " + text
	}
	switch {
	case f.Bystander:
		text = cmp.Or(f.Process, "a process") + " beside the server " + text
	case f.Loading && context != nil:
		text += ", loading " + tokens(*context) + " of context"
	case f.Loading:
		text += ", while loading"
	}
	return text
}

func evidence(a sample.Account) string {
	said := ""
	if len(a.Lines) > 0 {
		said = a.Lines[len(a.Lines)-1]
	}
	switch a.By {
	case sample.CgroupCount:
		return "cgroup: its oom_kill count rose"
	case sample.HostCount:
		return "/proc/vmstat: the machine's oom_kill count rose as the process ended; with root, or in the group adm, llmtop can read whom the kernel killed"
	case sample.ContainerOOM:
		return "container: oom event"
	case sample.ContainerState:
		return "container: OOMKilled is true"
	case sample.ContainerExit:
		return fmt.Sprintf("container: exit code %d, and no request to stop it", a.ExitCode)
	case sample.UnitExit:
		return "systemd: " + said
	case sample.GPULog, sample.WorkerLog:
		return "log: " + said
	}
	return string(a.By) + ": " + said
}

func tokens(n int64) string {
	if n >= 1024 && n%1024 == 0 {
		return fmt.Sprintf("%dk", n/1024)
	}
	return fmt.Sprint(n, " tokens")
}
