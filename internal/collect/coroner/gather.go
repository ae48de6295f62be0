package coroner

import (
	"context"
	"maps"
	"slices"
	"time"

	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/probe/oom"
	"llmtop/internal/sample"
)

const (
	// earlyoom asks a process to end, which can take it this long.
	killerLead = 30 * time.Second
	// A rise of the machine's count is this close to the end of its victim.
	claimTime = 3 * time.Second
	// So many of one cgroup's kills, and of servers that are long gone, are told at most.
	maxCounted = 50
	killedCode = 128 + 9
)

// dossier is what was gathered on one server.
type dossier struct {
	*file
	container *containerwatch.Container
	accounts  []sample.Account
	// logged is what its log had told when it was opened.
	logged []sample.Account
	// spared is set when its cgroup is known to have had no kill.
	spared bool
}

type gathering struct {
	*Coroner
	now      time.Time
	dossiers []*dossier
	heard    map[uint64]bool
}

// gather asks every witness, and emits what they say. Kills are those already read from the journal.
// Those who know only of an end come first, so that whoever knows its cause has it by the time they are asked.
func (c *Coroner) gather(ctx context.Context, kills []oom.Kill) {
	reports := c.containers.Reports()
	for _, r := range reports {
		if r.Logged != nil {
			<-r.Logged
		}
	}
	c.look()
	g := &gathering{Coroner: c, now: time.Now(), heard: map[uint64]bool{}}
	if g.now.Sub(c.risen) > claimTime {
		c.unclaimed = 0
	}
	ended := false
	for _, key := range slices.Sorted(maps.Keys(c.files)) {
		ended = len(g.add(c.files[key], nil).gone) > 0 || ended
	}
	for _, container := range c.containers.Containers() {
		g.forContainer(container)
	}
	c.mu.Lock()
	for _, log := range c.loose {
		g.open(Subject{Log: log}, nil)
	}
	c.mu.Unlock()
	if c.ring != nil {
		kills = append(kills, g.readRing()...)
	}
	if unread := c.ring == nil && c.unclaimed > 0; ended || unread {
		kills = append(kills, c.journal(ctx, 400*time.Millisecond, g.now.Add(-killerLead), unread)...)
	}
	g.hearDaemons(reports, kills)
	for _, d := range g.dossiers {
		d.hearCgroup(g)
		d.hearLog()
	}
	for _, kill := range kills[max(0, len(kills)-10*maxCounted):] {
		g.hearKiller(kill)
	}
	g.hearHost()
	for _, d := range g.dossiers {
		if len(d.accounts) > 0 {
			g.emit(ctx, d)
		}
		d.dead, d.gone = append(d.dead[max(0, len(d.dead)-16):], d.gone...), nil
	}
	c.gathered = g.now
}

// readRing holds each kill to what the machine's count says of its time, since the log's clock drifts.
func (g *gathering) readRing() []oom.Kill {
	kills := g.ring.Read()
	for i, kill := range kills {
		switch first := g.gathered.IsZero(); {
		case first && g.risen.IsZero() && kill.At.After(g.began):
			kills[i].At = g.began.Add(-time.Millisecond)
		case !first && (kill.At.After(time.Now()) || kill.At.Before(g.calm.Add(-settleTime))):
			kills[i].At = g.now.Add(-settleTime)
		}
	}
	return kills
}

// forContainer finds the dossier of a container's server, or opens one if any server is of interest.
func (g *gathering) forContainer(c *containerwatch.Container) *dossier {
	var found *dossier
	for _, d := range g.dossiers {
		// One that was made anew has its old name, and a new id.
		if d.ContainerID == c.ID || d.Container == c.Name && (found == nil && d.container == nil) {
			found = d
		}
	}
	if found != nil && found.ContainerID == c.ID {
		found.container = c
		return found
	}
	engine := containerwatch.EngineNamed(g.Engines, c.Image)
	if c.Engine != nil {
		engine = c.Engine.Name()
	}
	if found == nil && (!g.All || engine == "") {
		return nil
	}
	s := Subject{Key: c.Name, Engine: engine, Container: c.Name, ContainerID: c.ID, Owns: true, Log: c.Log, Several: c.Launch.File == "" && c.Launch.Model == ""}
	if found != nil {
		s.Key = found.Key
	}
	return g.open(s, c)
}

func (g *gathering) open(s Subject, c *containerwatch.Container) *dossier {
	return g.add(&file{Subject: s}, c)
}

func (g *gathering) add(f *file, c *containerwatch.Container) *dossier {
	d := &dossier{file: f, container: c}
	if d.Log != nil {
		d.logged = d.Log.Take()
	}
	g.dossiers = append(g.dossiers, d)
	return d
}
