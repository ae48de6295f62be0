package coroner

import (
	"context"
	"slices"
	"time"

	"llmtop/internal/sample"
)

// A model's name is not worth a longer wait.
const namingTime = 300 * time.Millisecond

// emit sends what happened before we began apart from the rest.
func (g *gathering) emit(ctx context.Context, d *dossier) {
	base := d.describe(ctx)
	for _, past := range []bool{true, false} {
		death := base
		death.Past = past
		for _, a := range d.accounts {
			if (a.At.Before(g.began) || a.By == sample.ContainerState && g.gathered.IsZero()) == past {
				death.Accounts = append(death.Accounts, a)
				if a.At.After(death.At) {
					death.At = a.At
				}
			}
		}
		if len(death.Accounts) > 0 {
			g.Emit(d.Key, &death)
		}
	}
}

// describe says what the server was, and what it was doing.
func (d *dossier) describe(ctx context.Context) sample.Death {
	ctx, cancel := context.WithTimeout(ctx, namingTime)
	defer cancel()
	name := func(model, file string) string {
		if model == "" && file != "" && d.ModelIn != nil {
			return d.ModelIn(ctx, file)
		}
		return model
	}
	death := sample.Death{Engine: d.Engine, Container: d.Container, Unit: d.Unit, Limit: d.limit, Loading: d.Loading && !d.Several}
	death.Removed = d.Container != "" && len(d.Processes) == 0
	if c := d.container; c != nil && !c.Started.IsZero() {
		death.Restarts, death.Removed = new(c.Restarts), c.AutoRemove
		if death.Limit == nil && c.MemoryLimit > 0 {
			death.Limit = &sample.Limit{Bytes: c.MemoryLimit, Of: "container"}
		}
		if c.Engine != nil {
			death.Model, death.Settings = c.Launch.Model, &c.Launch.Settings
		}
	}
	gone := slices.DeleteFunc(slices.Clone(d.gone), func(p Process) bool { return !p.Worker })
	if len(gone) == 1 {
		death.Model, death.Settings = name(gone[0].Model, gone[0].File), gone[0].Settings
	} else if len(d.Processes) > 0 {
		death.Model, death.Settings = d.Processes[0].Model, d.Processes[0].Settings
	}
	if d.Log != nil {
		death.Log = d.Log.Tail()
		for _, load := range d.Log.Loads() {
			load.Model = name("", load.File)
			death.Loads = append(death.Loads, load.Load)
		}
	}
	return death
}
