package sample

import (
	"slices"
	"strings"
)

// This file chooses the evidence that is recorded. It errs on the side of keeping, since the monitor judges it later.

// InCgroup reports whether a cgroup is the ancestor or lies below it.
func InCgroup(group, ancestor string) bool {
	return ancestor != "" && strings.HasPrefix(group+"/", strings.TrimSuffix(ancestor, "/")+"/")
}

// Process is the one of the subject's that has this id, or nil.
func (s *Subject) Process(pid int) *Process {
	i := slices.IndexFunc(s.Processes, func(p Process) bool { return p.PID == pid })
	if i < 0 {
		return nil
	}
	return &s.Processes[i]
}

// NamedIn reports whether an account names the subject, one of its processes, or a place that it is in.
func (s *Subject) NamedIn(a Account) bool {
	switch {
	case a.Subject == s.ID,
		a.ContainerID != "" && a.ContainerID == s.ContainerID,
		a.Unit != "" && a.Unit == s.Unit,
		a.PID != 0 && s.Process(a.PID) != nil,
		a.By == Oomd && InCgroup(s.Cgroup, a.Cgroup):
		return true
	case InCgroup(a.Cgroup, s.Cgroup):
		return s.Owns || a.Engine != ""
	}
	return false
}

// Resembles reports whether only its process's name can tell whose an account is, and the subject has such a process.
// That is so where the kernel gives a thread's id, leaves out the cgroup, or numbers processes in its own way.
func (s *Subject) Resembles(a Account, foreignPIDs bool) bool {
	onlyName := a.Cgroup == "" || foreignPIDs
	if !onlyName || a.Past || a.Process == "" || a.Subject != 0 {
		return false
	}
	return slices.ContainsFunc(s.Processes, func(p Process) bool { return p.Name == a.Process })
}

// Anonymous reports whether an account names no process, container or unit, and so can be about any server.
func (a Account) Anonymous() bool {
	switch a.By {
	case HostCount, CgroupCount, LimitHit:
		return true
	case GPUFault, GPUNoMemory:
		return a.PID == 0
	}
	return false
}

// Only returns what d says of the wanted subjects. Of another's kill it keeps
// the time alone, which shows that the kernel's count did not rise for one of them.
func (d Death) Only(wanted func(Subject) bool) *Death {
	var kept, others []Subject
	for _, s := range d.Subjects {
		if wanted(s) {
			kept = append(kept, s)
		} else {
			others = append(others, s)
		}
	}
	var evidence []Account
	for _, a := range d.Evidence {
		named := func(s Subject) bool { return s.NamedIn(a) }
		resembles := func(s Subject) bool { return s.Resembles(a, d.ForeignPIDs) }
		mayBeAnyones := a.Anonymous() || slices.ContainsFunc(kept, resembles)
		switch {
		case slices.ContainsFunc(kept, named), mayBeAnyones && !slices.ContainsFunc(others, named):
			evidence = append(evidence, a)
		case a.By == KernelLog && !a.Past:
			evidence = append(evidence, Account{By: a.By, Ref: a.Ref, At: a.At, Since: a.Since, Stamp: a.Stamp})
		}
	}
	d.Subjects, d.Evidence, d.All = kept, evidence, false
	return &d
}
