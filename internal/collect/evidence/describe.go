package evidence

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// namingTime is the longest that a report waits for the names of models.
const namingTime = time.Second

// describe says what a run was, and what it was doing.
func (g *Gatherer) describe(ctx context.Context, r *run) sample.Subject {
	r.readLimits()
	s := sample.Subject{
		ID: r.id, Key: r.Key, Engine: r.Engine, Since: r.Since, Alive: r.mainAlive, Finished: r.unit.finished,
		Container: r.Container, ContainerID: r.ContainerID, Removed: r.Container != "" && len(r.Processes) == 0,
		Unit: r.unit.name, UserUnit: r.unit.user, OOMPolicy: r.unit.oomPolicy,
		Cgroup: text.Clean(r.Group.Path), Owns: r.Owns, Counted: r.counted, Notified: r.notified, Limit: r.limit, High: r.high,
		KillsAll: r.killsAll, Several: r.Several, Loading: r.Loading && !r.Several, Model: r.model, Settings: r.unit.settings,
	}
	r.describeContainer(&s)

	ctx, cancel := context.WithTimeout(ctx, namingTime)
	defer cancel()
	nameOf := func(file string) string {
		if file == "" || r.ModelIn == nil {
			return ""
		}
		return r.ModelIn(ctx, file)
	}
	for _, p := range slices.Concat(r.ended, r.alive) {
		p.Name, p.Settings = text.Clean(p.Name), withUnits(p.Settings, r.unit.settings)
		if p.Worker {
			p.Model = cmp.Or(nameOf(p.File), p.Model)
			s.Processes = append(s.Processes, p)
		} else {
			s.Model, s.Settings = p.Model, p.Settings
			p.Settings = nil
			s.Processes = slices.Insert(s.Processes, 0, p)
		}
	}
	if r.Log != nil {
		s.Log = r.Log.Tail()
		for _, load := range r.Log.Loads() {
			load.Model, load.Settings = nameOf(load.File), withUnits(load.Settings, r.unit.settings)
			s.Loads = append(s.Loads, load.Load)
		}
	}
	return s
}

func (r *run) describeContainer(s *sample.Subject) {
	if r.ContainerID == "" {
		return
	}
	c := r.container
	s.Runtime = "docker"
	podmansSocket := c != nil && strings.Contains(c.Daemon.Address, "podman")
	if podmansSocket || strings.Contains(r.Group.Path, "libpod") {
		s.Runtime = "podman"
	}
	if c == nil || c.Started.IsZero() {
		return
	}
	s.Restarts, s.Removed = new(c.Restarts), c.AutoRemove
	if len(r.Processes) == 0 {
		s.Since = c.Started
	}
	if !c.Running {
		s.Finished = c.Finished
	}
	if s.Limit == nil && c.MemoryLimit > 0 {
		s.Limit = &sample.Limit{Bytes: c.MemoryLimit, Of: "container"}
	}
	if c.Engine != nil {
		s.Model, s.Settings = c.Launch.Model, &c.Launch.Settings
	}
}

// withUnits fills the gaps in a process's settings from its unit's, as we may be unable to read the process's environment.
func withUnits(own, units *sample.Settings) *sample.Settings {
	if own == nil || units == nil {
		return own
	}
	s := *own
	s.Context, s.Parallel = cmp.Or(s.Context, units.Context), cmp.Or(s.Parallel, units.Parallel)
	s.GPULayers, s.CacheRAMMiB = cmp.Or(s.GPULayers, units.GPULayers), cmp.Or(s.CacheRAMMiB, units.CacheRAMMiB)
	s.CacheTypeK, s.CacheTypeV = cmp.Or(s.CacheTypeK, units.CacheTypeK), cmp.Or(s.CacheTypeV, units.CacheTypeV)
	s.NoMmap, s.Mlock = s.NoMmap || units.NoMmap, s.Mlock || units.Mlock
	return &s
}
