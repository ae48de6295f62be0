package deaths

import "llmtop/internal/sample"

// upgrade reads a sample of the first recordings. Its accounts keep the server, the victim
// and the limit that the collector of the time gave them.
func (j *Judge) upgrade(key string, old sample.Death) sample.Death {
	s := sample.Subject{
		ID: 1, Key: key, Engine: old.Engine, Container: old.Container, Unit: old.Unit, Removed: old.Removed, Owns: true,
		Limit: old.Limit, Restarts: old.Restarts, Model: old.Model, Settings: old.Settings, Loading: old.Loading,
		Loads: old.Loads, Log: old.Log,
	}
	for _, known := range j.subjects {
		s.ID = max(s.ID, known.ID+1)
	}
	d := sample.Death{Subjects: []sample.Subject{s}, SeesKernel: true}
	for _, a := range old.Accounts {
		a.Subject, a.Past = s.ID, old.Past
		underLimit := a.By == sample.KernelLog || old.Limit != nil
		a.AtLimit = underLimit && !a.HostFull
		d.Evidence = append(d.Evidence, a)
	}
	return d
}

// recordedRole is the one that the collector of the first recordings gave the victim.
func recordedRole(c *deathCase, cause Cause) Role {
	var worker, bystander bool
	for _, e := range c.entries {
		worker, bystander = worker || e.Worker, bystander || e.Bystander
	}
	killer := c.killer()
	if killer != nil && killer.PID != 0 {
		worker, bystander = killer.Worker, killer.Bystander
	} else if c.exit() != nil && cause.IsOOM() {
		return Main
	}
	switch {
	case bystander:
		return Bystander
	case worker:
		return Runner
	}
	return Main
}
