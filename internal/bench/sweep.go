package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/internal/sample"
	"llmtop/internal/smallruntime"
)

// Check sends no load. It returns what a person should agree to before the plan is run.
func Check(ctx context.Context, plan Plan, targets []Target) ([]sample.Note, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	servers, err := prepare(ctx, plan, targets)
	var questions []sample.Note
	for _, one := range servers {
		questions = append(questions, one.questions(plan)...)
	}
	return questions, err
}

// Run sweeps each target in turn, saving after every step, until it is done or
// ctx ends. Failures are results, and are in the run. An error with no run says
// why none began; an error with one says that it is not saved.
func Run(ctx context.Context, plan Plan, targets []Target, runs store.Store, report func(Progress)) (record.Run, error) {
	defer smallruntime.Lift()()
	// Models are put back after a cancel too, and that needs the monitor.
	watching, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, cancel)
	servers, err := prepare(watching, plan, targets)
	stop()
	if err != nil {
		return record.Run{}, cmp.Or(ctx.Err(), err)
	}
	servers = slices.DeleteFunc(servers, func(s *server) bool { return len(s.models) == 0 })
	subjects := 0
	for _, one := range servers {
		subjects += len(one.models)
	}
	out := Begin(plan, plan.PresetName(), runs, report)
	if len(plan.Contexts) > 0 {
		sweepContexts(ctx, plan, servers, subjects, out)
		return out.Finish(ctx)
	}
	out.Progress.Subjects(subjects)
	for _, one := range servers {
		if ctx.Err() != nil {
			break
		}
		release := one.claim(ctx, out)
		one.sweep(ctx, plan, "", out)
		release()
	}
	return out.Finish(ctx)
}

// sweepContexts is a flag sweep over the plan's Contexts, on servers that are running.
func sweepContexts(ctx context.Context, plan Plan, servers []*server, subjects int, out *Recorder) {
	for _, one := range servers {
		release := one.claim(ctx, out)
		defer release()
	}
	var settings []string
	for _, length := range plan.Contexts {
		settings = append(settings, fmt.Sprintf("ctx=%d", length))
	}
	out.InTurns(ctx, settings, subjects, 1, func(i int) {
		own := plan
		own.Context = plan.Contexts[i]
		for _, one := range servers {
			one.sweep(ctx, own, settings[i], out)
		}
		if ctx.Err() != nil {
			return // the set-up may still hold the previous setting's context
		}
		for _, who := range out.Subjects(settings[i]) {
			got := out.run.Setup(who).ContextTokens
			if got != nil && *got != own.Context {
				out.Limit(record.NoteContextChanged, "%s: the server loaded the model with a context of %d", settings[i], *got)
			}
		}
	})
}

// LaunchName is a launched server's name in the monitor. Its port differs each time.
const LaunchName = "launch"

// Launched is a server that was started for a run, and that nobody else uses or restarts.
type Launched struct {
	plan   Plan
	server *server
}

// Reach learns what a launched server offers, and watches it until ctx ends. The run calls it by the given id.
func Reach(ctx context.Context, plan Plan, target Target, id string) (Launched, error) {
	plan.Exclusive = true
	target.watchedAs, target.ID = target.ID, id
	servers, err := prepare(ctx, plan, []Target{target})
	if err != nil {
		return Launched{}, err
	}
	servers[0].noComeback = true
	return Launched{plan, servers[0]}, nil
}

// Sweep measures it as one of the run's settings.
func (l Launched) Sweep(ctx context.Context, variant string, out *Recorder) {
	l.server.sweep(ctx, l.plan, variant, out)
}
