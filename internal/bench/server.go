package bench

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/engines"
	"llmtop/internal/monitor"
)

const (
	// AskTimeout bounds a question that puts no load on a server.
	AskTimeout = 20 * time.Second
	// comebackTimeout is how long a server that died is waited for.
	comebackTimeout = time.Minute
)

// Target is a server to sweep.
type Target struct {
	// ID is the server's id in snapshots.
	ID     string
	Engine engines.Engine
	Client *engines.Client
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
	target Target
	driver engines.Driver
	view   *view
	// timeout is the plan's.
	timeout time.Duration
	models  []string
	// guessed is set where its model was one of several, and neither named nor loaded.
	guessed bool
	// lease is nil where models are not loaded on request.
	lease *lease
	// crowded is set when others were using it as the sweep began.
	crowded bool
	// noComeback is set where waiting for a restart is of no use: it was tried, or llmtop launched the server.
	noComeback bool
}

func (s *server) offers(ctx context.Context) ([]engines.Offer, error) {
	ctx, cancel := context.WithTimeout(ctx, min(AskTimeout, s.timeout))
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

// claim notes how the server is found. Release leaves it so, also after a cancel.
func (s *server) claim(ctx context.Context, out *Recorder) (release func()) {
	// The servers before it may have taken hours, in which others loaded and unloaded here.
	_ = s.takeStock(ctx) // on an error, the lease from prepare stays
	s.crowded = s.view.busy()
	if s.crowded {
		out.Limit(record.NoteOtherTraffic, "%s was serving other requests when the sweep began", s.target.ID)
	}
	s.mark(true)
	return func() {
		s.restore(ctx, out)
		s.mark(false)
	}
}

func (s *server) mark(running bool) {
	if s.target.Mark != nil {
		s.target.Mark(running)
	}
}

// sweep measures each of the server's models.
func (s *server) sweep(ctx context.Context, plan Plan, variant string, out *Recorder) {
	if s.guessed {
		out.Limit(record.NoteModelChosen, "%s had no model loaded, so %s was chosen: name another with --model", s.target.ID, savedName(s.models[0]))
	}
	chosen, _ := plan.preset() // the plan is valid
	for _, model := range s.models {
		if ctx.Err() != nil {
			return
		}
		one := newSubject(plan, s, model, variant, out)
		err := one.ready(ctx, chosen.cold)
		if err == nil {
			err = chosen.run(ctx, one)
		}
		if err != nil && ctx.Err() == nil {
			out.Fail(one.name, err)
		}
		one.collectEvents()
		out.rank()
		out.Progress.NextSubject()
		out.Save()
	}
}

// comeback waits for a server that has died.
func (s *server) comeback(ctx context.Context, progress *Tracker) error {
	if s.noComeback {
		_, err := s.offers(ctx)
		return err
	}
	wait, cancel := context.WithTimeout(ctx, min(comebackTimeout, s.timeout))
	defer cancel()
	var down error
	err := engines.Await(wait, func() (bool, error) {
		_, down = s.offers(ctx)
		if down != nil {
			progress.Say("waiting for " + s.target.ID + " to come back")
		}
		return down == nil, nil
	})
	if err != nil && down != nil {
		s.noComeback = true
		return fmt.Errorf("the server did not come back: %w", down)
	}
	return cmp.Or(err, ctx.Err())
}
