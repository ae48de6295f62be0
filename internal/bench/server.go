package bench

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/engines"
	"llmtop/internal/monitor"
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
	// watchedAs is its id in snapshots, where a run gives it another.
	watchedAs string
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
	// held is what it had loaded when the sweep was planned, where it tells.
	held []engines.Resident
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
			server: s, model: model, name: record.Subject{ServerID: s.target.ID, Model: savedName(model), Variant: s.target.Variant},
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

// collectEvents copies to the run what has happened to the server since the last time.
func (s *server) collectEvents() {
	for _, event := range s.view.drain() {
		if event.PostMortem != nil {
			event.PostMortem.LogTail = s.plan.withoutDataset(event.PostMortem.LogTail)
		}
		s.run.Events = append(s.run.Events, event)
	}
}

// sweepContexts is sweep, once for each of the plan's Contexts if it has any.
func (s *server) sweepContexts(ctx context.Context) {
	if len(s.models) == 0 || ctx.Err() != nil {
		return
	}
	// The servers before it may have taken hours, in which others loaded and unloaded here.
	_ = s.takeStock(ctx) // else the earlier stock stands
	if len(s.plan.Contexts) == 0 {
		s.sweep(ctx)
	}
	for _, asked := range s.plan.Contexts {
		s.plan.Context, s.target.Variant = asked, fmt.Sprintf("ctx=%d", asked)
		if s.sweep(ctx); ctx.Err() != nil {
			return
		}
		if got := s.run.Setups[len(s.run.Setups)-1].ContextTokens; got != nil && *got != asked {
			s.limit("context_changed", "%s: Ollama loaded the model with a context of %d", s.target.Variant, *got)
		}
	}
}
