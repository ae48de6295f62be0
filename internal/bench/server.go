package bench

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/engines"
	"llmtop/internal/engines/openai"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

const (
	// askTimeout bounds a question that puts no load on a server.
	askTimeout = 20 * time.Second
	// comebackTimeout is how long a server that died is waited for.
	comebackTimeout = time.Minute
)

// Target is a server to sweep.
type Target struct {
	// ID is the server's id in snapshots.
	ID     string
	Engine engines.Engine
	Client *engines.Client
	// Variant names the settings that it runs with, where a run varies them.
	Variant string
	// Hardware is this machine's. It is recorded, with memory and GPUs from snapshots, if the server runs here.
	Hardware *record.Hardware
	// Watch gives the latest snapshot, and each new one until ctx ends. It may be nil.
	Watch func(ctx context.Context) (monitor.Snapshot, <-chan monitor.Snapshot)
	// Mark is told when the load begins and ends. It may be nil.
	Mark func(running bool)
}

// NewTarget returns a target that no monitor watches yet.
func NewTarget(id string, engine engines.Engine, at engines.Endpoint) Target {
	return Target{ID: id, Engine: engine, Client: engines.NewClient(at)}
}

// server is a target during a sweep.
type server struct {
	*Sweep
	target Target
	driver engines.Driver
	models []string
	view   *view
	// lease is nil where models are not loaded on request.
	lease *lease
	// meter reads the server between steps, when none of its work is ours.
	meter engines.Watcher
	// lost is set once it has been waited for in vain.
	lost bool
}

func (s *server) offers(ctx context.Context) ([]engines.Offer, error) {
	ctx, cancel := context.WithTimeout(ctx, min(askTimeout, cmp.Or(s.plan.Timeout, askTimeout)))
	defer cancel()
	offers, err := s.driver.Models(ctx)
	if err != nil {
		return nil, s.fault(err)
	}
	return offers, nil
}

func (s *server) fault(err error) error {
	return fmt.Errorf("%s: %s", s.target.ID, s.target.Client.Explain(err))
}

// prepare learns what each target offers and holds, and sends no load. Its
// servers are watched until ctx ends.
func (s *Sweep) prepare(ctx context.Context, targets []Target) ([]*server, error) {
	var servers []*server
	var offered []string
	missing := slices.Clone(s.plan.Models)
	for _, target := range targets {
		generator, ok := target.Engine.(engines.Generator)
		if !ok {
			generator = openai.Engine{}
		}
		one := &server{Sweep: s, target: target, driver: generator.Drive(target.Client), view: watch(ctx, target)}
		offers, err := one.offers(ctx)
		if err != nil {
			return nil, err
		}
		if one.lease, err = newLease(ctx, one.driver); err != nil {
			return nil, one.fault(err)
		}
		for _, offer := range offers {
			offered = append(offered, offer.Name)
		}
		for _, name := range s.plan.Models {
			i := slices.IndexFunc(offers, func(o engines.Offer) bool { return o.Name == name || slices.Contains(o.Aliases, name) })
			switch {
			case i >= 0:
				name = offers[i].Name
			case len(offers) > 0 || one.lease != nil: // a server that lists nothing may take any name
				continue
			}
			if !slices.Contains(one.models, name) {
				one.models = append(one.models, name)
			}
			missing = slices.DeleteFunc(missing, func(m string) bool { return m == name || i >= 0 && slices.Contains(offers[i].Aliases, m) })
		}
		if len(s.plan.Models) == 0 {
			if err := one.chooseModels(offers); err != nil {
				return nil, err
			}
		}
		if s.plan.Context > 0 && target.Engine.Name() != "ollama" {
			return nil, usage("%s cannot be told a context length: only Ollama can", target.ID)
		}
		servers = append(servers, one)
	}
	if len(missing) > 0 {
		return nil, usage("there is no model %q here; there is: %s", sample.Clean(missing[0]), cmp.Or(sample.Clean(strings.Join(offered, ", ")), "none"))
	}
	return servers, nil
}

// chooseModels picks all that can generate for a cold preset, and else one: a loaded one if there is any.
func (s *server) chooseModels(offers []engines.Offer) error {
	for _, offer := range offers {
		if !offer.Mute {
			s.models = append(s.models, offer.Name)
		}
	}
	if len(s.models) == 0 {
		return fmt.Errorf("%s lists no model that can generate: add one, or name it with --model", s.target.ID)
	}
	if s.preset.cold {
		return nil
	}
	i := slices.IndexFunc(s.models, func(name string) bool {
		if s.lease != nil {
			return s.lease.resident(name).Name != ""
		}
		return s.view.entry(name).Model != nil
	})
	if i < 0 && len(s.models) > 1 {
		s.limit("model_chosen", "%s had no model loaded, so %s was chosen: name another with --model", s.target.ID, sample.Clean(s.models[0]))
	}
	s.models = []string{s.models[max(i, 0)]}
	return nil
}

// questions are what a person should agree to before the server is swept.
func (s *server) questions() []sample.Note {
	var asked []sample.Note
	if s.view.busy() {
		asked = append(asked, note("other_traffic", "%s is serving other requests. A sweep will slow them, and they will lower its figures.", s.target.ID))
	}
	if s.lease == nil || len(s.lease.before) == 0 {
		return asked
	}
	var names []string
	for _, r := range s.lease.before {
		names = append(names, r.Name)
	}
	held := sample.Clean(strings.Join(names, ", "))
	if s.preset.cold {
		return append(asked, note("eviction", "This sweep unloads %s, and puts it back afterwards.", held))
	}
	for _, model := range s.models {
		if was := s.lease.resident(model); was.Name == "" || len(s.plan.Contexts) > 1 || s.plan.Context > 0 && s.plan.Context != was.Context {
			return append(asked, note("eviction", "Loading %s may evict %s, which is put back afterwards.", sample.Clean(model), held))
		}
	}
	return asked
}

// sweep measures each of the server's models, and leaves it as it was found.
func (s *server) sweep(ctx context.Context) {
	if s.target.Mark != nil {
		s.target.Mark(true)
		defer s.target.Mark(false)
	}
	crowded := s.view.busy()
	if crowded {
		s.limit("other_traffic", "%s was serving other requests when the sweep began", s.target.ID)
	}
	defer s.restore(ctx)
	for _, model := range s.models {
		if ctx.Err() != nil {
			return
		}
		one := &subject{
			server: s, model: model, name: record.Subject{ServerID: s.target.ID, Model: sample.Clean(model), Variant: s.target.Variant},
			prompts: newPrompts(rand.Uint64()), crowded: crowded,
		}
		one.counter, _ = s.driver.(engines.TokenCounter)
		s.run.Setups = append(s.run.Setups, record.Setup{Subject: one.name, Engine: s.target.Engine.Name()})
		err := one.ready(ctx)
		if err == nil {
			err = s.preset.run(ctx, one)
		}
		if err != nil && ctx.Err() == nil {
			one.setup().Error = text(err.Error())
		}
		s.collectEvents()
		s.nextSubject()
		s.save()
	}
}

// ready waits for a server that died on the model before, and clears it for a cold start.
func (s *subject) ready(ctx context.Context) error {
	if err := s.comeback(ctx); err != nil {
		return err
	}
	s.meter = s.target.Engine.Watch(s.target.Client)
	if s.lease == nil {
		return nil
	}
	s.context = cmp.Or(s.plan.Context, s.lease.resident(s.model).Context)
	s.lease.used = append(s.lease.used, s.model)
	if !s.preset.cold {
		return nil
	}
	s.say("unloading")
	ctx, cancel := context.WithTimeout(ctx, s.timeout())
	defer cancel()
	if err := s.lease.clear(ctx); err != nil {
		return fmt.Errorf("cannot unload for a cold start: %w", s.fault(err))
	}
	return nil
}

func (s *server) comeback(ctx context.Context) error {
	wait, cancel := context.WithTimeout(ctx, min(comebackTimeout, cmp.Or(s.plan.Timeout, comebackTimeout)))
	defer cancel()
	if s.lost {
		_, err := s.offers(ctx)
		return err
	}
	var down error
	err := engines.Await(wait, func() (bool, error) {
		if _, down = s.offers(ctx); down != nil {
			s.say("waiting for " + s.target.ID + " to come back")
		}
		return down == nil, nil
	})
	if err != nil && down != nil {
		s.lost = true
		return fmt.Errorf("the server did not come back: %w", down)
	}
	return err
}

func (s *server) restore(ctx context.Context) {
	if s.lease == nil || len(s.lease.used) == 0 {
		return
	}
	s.say("putting " + s.target.ID + " back as it was")
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), DefaultTimeout)
	defer cancel()
	var err error
	if len(s.lease.before) > 0 {
		err = s.comeback(ctx)
	}
	if err == nil {
		err = s.lease.restore(ctx)
	}
	if err != nil {
		s.limit("not_restored", "%s could not be put back as it was: %s", s.target.ID, s.target.Client.Explain(err))
	}
}

// collectEvents copies to the run what has happened to the server since the last time.
func (s *server) collectEvents() {
	for _, event := range s.view.drain() {
		if event.PostMortem != nil {
			event.PostMortem = new(*event.PostMortem) // the monitor's other subscribers have it too
			event.PostMortem.LogTail = s.plan.withoutDataset(event.PostMortem.LogTail)
		}
		s.run.Events = append(s.run.Events, event)
	}
}
