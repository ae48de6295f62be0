package deaths

import (
	"cmp"
	"slices"
	"strings"

	"llmtop/internal/sample"
)

// server is equal for all runs of one server. No key has a line break.
func (s *subject) server() string { return cmp.Or(s.Key, s.Container+"\n"+s.Unit) }

func (e *entry) is(witnesses ...sample.Witness) bool { return slices.Contains(witnesses, e.By) }

func isKiller(e *entry) bool { return e.is(sample.KernelLog, sample.Oomd, sample.Earlyoom) }
func isCount(e *entry) bool  { return e.is(sample.CgroupCount, sample.HostCount) }
func isExit(e *entry) bool   { return e.is(sample.ContainerExit, sample.UnitExit) }
func isStop(e *entry) bool   { return e.is(sample.ContainerStop, sample.UnitStop) }

func isMainsEnd(e *entry) bool { return e.By == sample.ProcessEnd && !e.Worker }

// isOf reports whether an account is about any run of this server.
func (e *entry) isOf(s *subject) bool { return e.owner != nil && e.owner.server() == s.server() }

// localPID is the process's id as the subjects have it, or zero.
func (j *Judge) localPID(e *entry) int {
	if j.setting.ForeignPIDs && !e.is(sample.ProcessEnd, sample.Earlyoom) {
		return 0
	}
	return e.PID
}

// assign finds each account's server. It returns the entries, with a copy for each further
// server in a cgroup that systemd-oomd killed.
func (j *Judge) assign() []*entry {
	known := slices.Clone(j.subjects)
	for _, e := range j.entries {
		e.owner, e.in = j.ownerOf(e, known), nil
		// A victim with an engine's name was a server, although we never watched it.
		if e.owner == nil && j.setting.All && isKiller(e) && e.Engine != "" && e.Cgroup != "" {
			e.owner = unwatched(e)
			known = append(known, e.owner)
		}
	}
	all := slices.Clone(j.entries)
	for _, e := range j.entries {
		// An account can have come before the kill that showed its server.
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
	done := map[string]bool{oomd.owner.server(): true}
	for _, end := range j.entries {
		s := end.owner
		endedInGroup := end.By == sample.ProcessEnd && s != nil && sample.InCgroup(s.Cgroup, oomd.Cgroup) && overlap(oomd, end)
		if !endedInGroup || done[s.server()] {
			continue
		}
		done[s.server()] = true
		clone := *oomd
		clone.owner, clone.told, clone.Ref = s, nil, oomd.Ref+" "+s.Key
		copies = append(copies, &clone)
	}
	return copies
}

// unwatched makes a subject of a server that only this account tells of.
func unwatched(e *entry) *subject {
	s := sample.Subject{Engine: e.Engine, Unit: e.Unit, ContainerID: e.ContainerID, UserUnit: strings.Contains(e.Cgroup, "/user@")}
	s.Container = e.ContainerID[:min(12, len(e.ContainerID))]
	if strings.Contains(e.Cgroup, "libpod") {
		s.Runtime = "podman"
	}
	return &subject{Subject: s}
}

// ownerOf is the run that an account is about: the latest that had begun by then, or else the first.
func (j *Judge) ownerOf(e *entry, known []*subject) (owner *subject) {
	for _, s := range known {
		switch {
		case e.Subject != 0:
			if e.Subject == s.ID {
				return s
			}
		case !e.Past && s.Process(j.localPID(e)) != nil && !s.Since.After(e.span.to.Add(together)):
			return s
		case j.placedIn(e, s):
			laterRun := owner != nil && s.Since.After(owner.Since) && !s.Since.After(e.span.to)
			if owner == nil || laterRun {
				owner = s
			}
		}
	}
	return owner
}

// placedIn reports whether the place that an account names makes it a server's.
func (j *Judge) placedIn(e *entry, s *subject) bool {
	inContainer := e.ContainerID != "" && e.ContainerID == s.ContainerID
	inUnit := e.Unit != "" && e.Unit == s.Unit
	inGroup := sample.InCgroup(e.Cgroup, s.Cgroup)
	ranThen := !s.Since.IsZero() && e.span.to.After(s.Since)
	inOwnGroup := inGroup && s.Owns
	switch e.By {
	case sample.Oomd: // it kills all that the group holds
		endedBelow := sample.InCgroup(s.Cgroup, e.Cgroup) && ranThen && j.ended(s, e, "")
		return inContainer || inUnit || inOwnGroup || endedBelow
	case sample.CgroupCount:
		return inOwnGroup
	case sample.KernelLog, sample.KernelGroup:
		if s.Owns {
			return inContainer || inUnit || inGroup || j.endedUnderItsName(s, e)
		}
		// In a place that it shares, only an engine's name shows that the victim was the server's.
		// A runner can die before it was ever seen.
		unseenRunner := inGroup && s.Several && ranThen
		namedLikeIt := e.Engine != "" && (inContainer || unseenRunner)
		ofUnwatched := inUnit && s.ID == 0
		return namedLikeIt || ofUnwatched || j.endedUnderItsName(s, e)
	}
	return inContainer || inUnit
}

// endedUnderItsName ties a kill to a server where the kernel's process ids are not ours.
func (j *Judge) endedUnderItsName(s *subject, kill *entry) bool {
	samePlace := kill.ContainerID == s.ContainerID || sample.InCgroup(kill.Cgroup, s.Cgroup)
	return j.setting.ForeignPIDs && kill.Process != "" && samePlace && j.ended(s, kill, kill.Process)
}

// ended reports whether one of a server's processes, of this name if one is given, ended at the time of an account.
func (j *Judge) ended(s *subject, e *entry, name string) bool {
	return slices.ContainsFunc(j.entries, func(end *entry) bool {
		named := name == "" || name == end.Process
		return end.By == sample.ProcessEnd && end.Subject == s.ID && named && overlap(e, end)
	})
}
