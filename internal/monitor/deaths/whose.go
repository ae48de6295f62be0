package deaths

import (
	"cmp"
	"slices"
	"strings"

	"llmtop/internal/sample"
)

// server is equal for all runs of one server. No key has a line break.
func (s *subject) server() string { return cmp.Or(s.Key, s.Container+"\n"+s.Unit) }

// process is the one of its own that has this id, or nil.
func (s *subject) process(pid int) *sample.Process {
	i := slices.IndexFunc(s.Processes, func(p sample.Process) bool { return p.PID == pid })
	if i < 0 {
		return nil
	}
	return &s.Processes[i]
}

// within reports whether a cgroup is the ancestor or lies below it.
func within(group, ancestor string) bool {
	return ancestor != "" && strings.HasPrefix(group+"/", strings.TrimSuffix(ancestor, "/")+"/")
}

func isKiller(e *entry) bool {
	return e.By == sample.KernelLog || e.By == sample.Oomd || e.By == sample.Earlyoom
}

func isCount(e *entry) bool { return e.By == sample.CgroupCount || e.By == sample.HostCount }

func isExit(e *entry) bool { return e.By == sample.ContainerExit || e.By == sample.UnitExit }

// localPID is the process's id as the subjects have it, or zero.
func (j *Judge) localPID(e *entry) int {
	if j.setting.ForeignPIDs && e.By != sample.ProcessEnd && e.By != sample.Earlyoom {
		return 0
	}
	return e.PID
}

// assign finds each account's server. It returns the entries, with a copy for each further
// server that systemd-oomd killed at one stroke.
func (j *Judge) assign() []*entry {
	known := slices.Clone(j.subjects)
	for _, e := range j.entries {
		e.owner, e.in = j.ownerOf(e, known), nil
		// Only its name shows that the victim was a server's.
		if e.owner == nil && j.setting.All && isKiller(e) && e.Engine != "" && e.Cgroup != "" {
			e.owner = stranger(e)
			known = append(known, e.owner)
		}
	}
	all := slices.Clone(j.entries)
	for _, e := range j.entries {
		if e.owner == nil && len(known) > len(j.subjects) {
			e.owner = j.ownerOf(e, known)
		}
		if e.By == sample.Oomd && e.owner != nil {
			all = append(all, j.copiesForOthers(e)...)
		}
	}
	return all
}

func (j *Judge) copiesForOthers(oomd *entry) (copies []*entry) {
	served := map[string]bool{oomd.owner.server(): true}
	for _, end := range j.entries {
		s := end.owner
		if end.By != sample.ProcessEnd || s == nil || served[s.server()] || !within(s.Cgroup, oomd.Cgroup) || !overlap(oomd, end) {
			continue
		}
		served[s.server()] = true
		clone := *oomd
		clone.owner, clone.told, clone.Ref = s, nil, oomd.Ref+" "+s.Key
		copies = append(copies, &clone)
	}
	return copies
}

// stranger is a server that was never watched.
func stranger(e *entry) *subject {
	s := sample.Subject{Engine: e.Engine, Unit: e.Unit, ContainerID: e.ContainerID, UserUnit: strings.Contains(e.Cgroup, "/user@")}
	if e.ContainerID != "" {
		s.Container, s.Runtime = e.ContainerID[:min(12, len(e.ContainerID))], RuntimeOf(e.Cgroup)
	}
	return &subject{Subject: s}
}

// RuntimeOf is the tool that made a container's cgroup: "podman" or "docker".
func RuntimeOf(cgroup string) string {
	if strings.Contains(cgroup, "libpod") {
		return "podman"
	}
	return "docker"
}

// ownerOf is the run that an account is about: the latest that had begun by then, or else the first.
func (j *Judge) ownerOf(e *entry, known []*subject) (owner *subject) {
	for _, s := range known {
		switch {
		case e.Subject != 0:
			if e.Subject == s.ID {
				return s
			}
		case !e.Past && s.process(j.localPID(e)) != nil && !s.Since.After(e.span.to.Add(together)):
			return s
		case !j.placedIn(e, s):
		case owner == nil, s.Since.After(owner.Since) && !s.Since.After(e.span.to):
			owner = s
		}
	}
	return owner
}

// placedIn reports whether the place that an account names makes it a server's.
func (j *Judge) placedIn(e *entry, s *subject) bool {
	inContainer := e.ContainerID != "" && e.ContainerID == s.ContainerID
	inUnit := e.Unit != "" && e.Unit == s.Unit
	inGroup := within(e.Cgroup, s.Cgroup)
	ranThen := !s.Since.IsZero() && e.span.to.After(s.Since)
	switch e.By {
	case sample.Oomd: // it kills all that the group holds
		return inContainer || inUnit || inGroup && s.Owns || within(s.Cgroup, e.Cgroup) && ranThen && j.ended(s, e, "")
	case sample.CgroupCount:
		return inGroup && s.Owns
	case sample.KernelLog, sample.KernelGroup:
		if s.Owns && (inContainer || inUnit || inGroup) || inContainer && e.Engine != "" {
			return true
		}
		// A runner can die before it was ever seen.
		unseenRunner := inGroup && e.Engine != "" && s.Several && ranThen
		sameName := j.setting.ForeignPIDs && (e.ContainerID == s.ContainerID || inGroup) && j.ended(s, e, e.Process)
		return unseenRunner || sameName || inUnit && s.ID == 0
	}
	return inContainer || inUnit
}

// ended reports whether one of a server's processes, of this name if one is given, ended at the time of an account.
func (j *Judge) ended(s *subject, e *entry, name string) bool {
	return slices.ContainsFunc(j.entries, func(end *entry) bool {
		return end.By == sample.ProcessEnd && end.Subject == s.ID && (name == "" || name == end.Process) && overlap(e, end)
	})
}
