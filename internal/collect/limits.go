package collect

import (
	"context"
	"path"
	"strings"
	"time"

	"llmtop/internal/background"
	"llmtop/internal/discover"
	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// A unit's limit can change with no sign of it.
const limitEvery = 15 * time.Second

// limits remembers a server's memory limit.
type limits struct {
	limit   cgroup.Limit
	has     bool
	high    cgroup.Limit
	hasHigh bool
	// of and read say for which home it was read, and when.
	of   discover.Scope
	read time.Time
	// asking asks a daemon for figures.
	asking background.Single
}

// readUsage sends what a server takes: as docker stats has it in a container, and else the sum of its processes.
func (c *Collector) readUsage(ctx context.Context, s *server, machine sample.Machine) {
	at := s.location
	usage, ok := groupUsage(at)
	if !ok && at.Container != nil && at.Container.Running && at.Alone {
		c.askUsage(ctx, s, at.Container)
		return
	}
	if !ok {
		usage, ok = usageOf(at.PIDs)
	}
	if !ok {
		return
	}
	l := &s.limits
	if l.of != at.Scope || time.Since(l.read) > limitEvery {
		l.limit, l.has = at.Group.Limit()
		l.high, l.hasHigh = at.Group.High()
		l.of, l.read = at.Scope, time.Now()
	}
	own := l.limit.Group == at.Group && at.Owns
	matters := own || l.limit.Bytes < machine.MemoryTotal
	if l.has && matters {
		all := sample.Usage{Anonymous: usage.Anonymous, Swap: usage.Swap}
		if !at.Alone || l.limit.Group != at.Group {
			if m, ok := l.limit.Group.Memory(); ok {
				all = fromMemory(m)
			}
		}
		usage.Limit = limitOn(all, l.limit.Bytes, l.limit.Group.Owner())
		usage.Limit.SetBy = managerOf(at.Scope, l.limit.Group)
		swap := l.limit.Swap
		if all.Swap != nil {
			swap -= *all.Swap
		}
		usage.Limit.SwapFree = max(0, min(swap, machine.SwapTotal-machine.SwapUsed))
	}
	addProcessFigures(&usage, at)
	if l.hasHigh && l.high.Bytes < machine.MemoryTotal {
		usage.High = &sample.Limit{Bytes: l.high.Bytes, Of: l.high.Group.Owner(), SetBy: managerOf(at.Scope, l.high.Group)}
		usage.Throttles, _ = l.high.Group.Throttles()
	}
	// In a shared group, the waiting can be another program's.
	if at.Owns || usage.High != nil {
		stalled, known := at.Group.Stalled()
		if known {
			usage.Stalled = &stalled
		}
	}
	c.tell(s, sample.Sample{Usage: &usage})
}

// managerOf is the tool that sets the limit on a group, for advice. It is nil for the usual ones.
func managerOf(in discover.Scope, limited cgroup.Group) *sample.Manager {
	m := sample.Manager{UserUnit: strings.Contains(limited.Path, "/user@") && !strings.HasPrefix(path.Base(limited.Path), "user@")}
	m.Unit, _ = cgroup.UnitAbove(limited.Path)
	if limited.Owner() == "unit" {
		m.Unit = path.Base(limited.Path)
	}
	m.Unit = text.Clean(m.Unit)
	if strings.Contains(in.Group.Path, "libpod") {
		m.Runtime = "podman"
	}
	if m == (sample.Manager{Unit: in.Unit}) {
		return nil
	}
	return &m
}

func groupUsage(at discover.Location) (sample.Usage, bool) {
	if !at.Alone {
		return sample.Usage{}, false
	}
	m, ok := at.Group.Memory()
	usage := fromMemory(m)
	var timed bool
	usage.CPU, timed = at.Group.CPU()
	return usage, ok && timed
}

func fromMemory(m cgroup.Memory) sample.Usage {
	usage := sample.Usage{Memory: m.Used, Swap: m.Swap, MajorFaults: m.MajorFaults, Reread: m.Reread}
	if m.Split {
		usage.Anonymous, usage.Mapped = &m.Anonymous, &m.Mapped
	}
	return usage
}

func limitOn(all sample.Usage, bytes int64, of string) *sample.Limit {
	limit := &sample.Limit{Bytes: bytes, Of: of}
	if all.Anonymous != nil {
		limit.Anonymous = *all.Anonymous
	}
	return limit
}

// askUsage does not hold up the round, since a daemon takes up to a second over it.
func (c *Collector) askUsage(ctx context.Context, s *server, container *containerwatch.Container) {
	s.limits.asking.Start(func() {
		stats, err := container.Daemon.Stats(ctx, container.ID)
		if err != nil {
			return
		}
		usage := fromMemory(stats.Memory)
		usage.CPU = stats.CPU
		if container.MemoryLimit > 0 {
			usage.Limit = limitOn(usage, container.MemoryLimit, "container")
		}
		c.tell(s, sample.Sample{Usage: &usage})
	})
}
