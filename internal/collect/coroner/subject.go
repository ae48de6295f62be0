package coroner

import (
	"context"
	"slices"
	"time"

	"llmtop/internal/collect/logbook"
	"llmtop/internal/probe"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/sample"
)

// Subject is a watched server.
type Subject struct {
	Key, Engine string
	// Container is the name of the one that it runs in, and ContainerID its id.
	Container, ContainerID string
	Unit                   string
	Group                  cgroup.Group
	// Owns is set when Group, or the container, exists to run this server.
	Owns bool
	// Processes begins with the main one. It is empty where they are out of sight.
	Processes []Process
	// Since is when it started, or a time before that.
	Since time.Time
	// Several is set for a server that runs its models in child processes.
	Several bool
	// Loading is set until it has been ready.
	Loading bool
	Log     *logbook.Book
	// ModelIn names the model whose weights are in a file. It may ask a daemon.
	ModelIn func(ctx context.Context, file string) string
}

// Process is one of a server's.
type Process struct {
	PID  int
	Name string
	// Worker is set for all but the main one.
	Worker bool
	// Model, File and Settings are set for one that runs a model.
	Model, File string
	Settings    *sample.Settings
}

// file is what is remembered of a subject.
type file struct {
	Subject
	seen  time.Time
	limit *sample.Limit
	// alive are the processes last seen so; gone have ended since the last gathering, and dead before it.
	alive, gone, dead []Process
	// kills is the count in the cgroup with this instance, as it was at read.
	instance uint64
	kills    int64
	read     time.Time
	// rose is when it was last seen to rise.
	rose time.Time
}

// callRoll reports whether any of its processes has ended since the last call.
func (f *file) callRoll() (missing bool) {
	f.alive = slices.DeleteFunc(f.alive, func(p Process) bool {
		ended := !probe.Alive(p.PID)
		if ended {
			f.gone, missing = append(f.gone, p), true
		}
		return ended
	})
	return missing
}

// takeOver moves the file of a server that has changed its key, or opens a new one.
func (c *Coroner) takeOver(s Subject, given []Subject) *file {
	for key, f := range c.files {
		same := len(s.Processes) > 0 && len(f.Processes) > 0 && s.Processes[0].PID == f.Processes[0].PID
		if same && !slices.ContainsFunc(given, func(other Subject) bool { return other.Key == key && len(other.Processes) > 0 }) {
			delete(c.files, key)
			return f
		}
	}
	return &file{}
}

// update reports whether a cgroup that is new to us has had kills.
func (f *file) update(s Subject, now time.Time) (suspect bool) {
	// What was known of a server that has ended is what its post-mortem needs.
	if f.seen = now; len(s.Processes) == 0 && len(f.Processes) > 0 && s.ContainerID == f.ContainerID {
		return false
	}
	fresh := len(s.Processes) > 0 && (len(f.Processes) == 0 || f.Processes[0].PID != s.Processes[0].PID)
	f.Subject = s
	for _, p := range s.Processes {
		same := func(other Process) bool { return other.PID == p.PID }
		if i := slices.IndexFunc(f.alive, same); i >= 0 {
			f.alive[i] = p
		} else if !slices.ContainsFunc(f.gone, same) && !slices.ContainsFunc(f.dead, same) {
			f.alive = append(f.alive, p)
		}
	}
	if !fresh {
		return false
	}
	f.readLimit()
	if instance := s.Group.Instance(); instance != f.instance {
		count, _ := s.Group.Kills()
		if f.instance, f.kills, f.read = instance, count, now; s.Owns {
			f.kills, f.read = 0, s.Since
		}
		return count > f.kills
	}
	return false
}

func (f *file) readLimit() {
	if l, ok := f.Group.Limit(); ok && f.Group.Instance() != 0 {
		f.limit = &sample.Limit{Bytes: l.Bytes, Of: l.Group.Owner()}
	}
}
