package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/engines"
	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// subject is one model being measured on one server, in one round.
type subject struct {
	plan   Plan
	server *server
	out    *Recorder

	name record.Subject
	// model is the name as the server takes it.
	model string
	facts engines.Facts
	// pool is the tokens that its slots share, where that is known to be more than one's context.
	pool    int64
	counter engines.TokenCounter
	// meter reads the server between steps, when none of its work is ours.
	meter   engines.Watcher
	prompts *prompts
	pace    pace
	// context is what the model is loaded with, on a server that lets it be set.
	context int64
	options engines.LoadOptions
	// crowded is set once others are seen to use the server.
	crowded      bool
	warmUpTokens record.WarmUp
}

func newSubject(plan Plan, on *server, model, variant string, out *Recorder) *subject {
	s := &subject{
		plan: plan, server: on, out: out, model: model, prompts: newPrompts(rand.Uint64()), crowded: on.crowded,
		name: record.Subject{ServerID: on.target.ID, Model: savedName(model), Variant: variant},
	}
	s.counter, _ = on.driver.(engines.TokenCounter)
	s.setup()
	return s
}

func (s *subject) setup() *record.Setup {
	return s.out.Setup(record.Setup{Subject: s.name, Engine: s.server.target.Engine.Name()})
}

// steps are those of all rounds so far.
func (s *subject) steps() []record.Step { return s.out.run.StepsOf(s.name) }

func (s *subject) conclude(verdict *sample.Note) { s.setup().Verdict = verdict }

func (s *subject) say(format string, args ...any) {
	s.out.Progress.Say(s.name.Model + ": " + fmt.Sprintf(format, args...))
}

// keep summarises a step, and adds it to the run.
func (s *subject) keep(step record.Step) record.Step {
	step.Subject = s.name
	step.Summary = summary.Of(step)
	if step.Skipped != nil {
		step.Notes = append(step.Notes, note(record.NoteSkipped, "%s", *step.Skipped))
		s.out.Limit(record.NoteSkipped, "%s, %s: %s", s.name.Model, describeStep(step), *step.Skipped)
	}
	s.collectEvents()
	s.out.Keep(step)
	return step
}

// collectEvents copies to the run what has happened to the server since the last time.
func (s *subject) collectEvents() {
	for _, event := range s.server.view.drain() {
		if event.PostMortem != nil {
			event.PostMortem.LogTail = s.plan.WithoutDataset(event.PostMortem.LogTail)
		}
		s.out.addEvent(event)
	}
}

// ready waits for a server that died on the model before, and clears it for a cold start.
func (s *subject) ready(ctx context.Context, cold bool) error {
	if err := s.server.comeback(ctx, s.out.Progress); err != nil {
		return err
	}
	s.meter = s.server.target.Engine.Watch(s.server.target.Client)
	s.context = s.plan.Context
	lease := s.server.lease
	if lease != nil {
		lease.use(s.model)
		was := lease.found(s.model)
		if was != nil {
			s.context = cmp.Or(s.context, was.Context)
			s.keepOptions(ctx, *was, cold)
		}
	}
	if !cold {
		return nil
	}
	err := s.unloadAll(ctx)
	if errors.Is(err, errors.ErrUnsupported) {
		s.out.Limit(record.NoteNoColdStart, "%s cannot unload a model, so its load time is unknown and its cold request may be warm", s.name.ServerID)
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot unload for a cold start: %w", s.server.fault(err))
	}
	// Nothing of an earlier run can be cached, so the prompts can be the same every time.
	s.prompts = newPrompts(engines.GreedySeed)
	return nil
}

// keepOptions makes the requests load the model as it was held.
func (s *subject) keepOptions(ctx context.Context, was heldModel, cold bool) {
	if !s.server.lease.tunes() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, s.server.timeout)
	defer cancel()
	options, sure := s.server.lease.optionsFor(ctx, was, s.context, cold)
	s.options = options
	if !sure {
		s.out.Limit(record.NoteOptionsHidden,
			"%s does not show whether a client set num_gpu for %s, so at a larger context it chose the GPU layers itself", s.name.ServerID, s.name.Model)
	}
}

func (s *subject) unloadAll(ctx context.Context) error {
	if s.server.lease == nil {
		return errors.ErrUnsupported
	}
	s.say("unloading")
	ctx, cancel := context.WithTimeout(ctx, s.server.timeout)
	defer cancel()
	return s.server.lease.clear(ctx)
}

// warmUp loads the model, learns what the server says of it, and times a first request.
func (s *subject) warmUp(ctx context.Context) error {
	s.say("warming up")
	s.describe(ctx)
	// Small, so as to harm nobody before the context is known. The first pays for the load.
	for _, size := range []shape{{prompt: 8, gen: 4}, {prompt: 48, gen: 16}} {
		bytes := s.prompts.size(size.prompt)
		started := time.Now()
		r := s.probe(ctx, engines.Request{Prompt: s.prompts.text(bytes), MaxTokens: size.gen, Force: true, NoCache: true, Trial: true})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if r.Error != nil {
			if err := s.survived(ctx, started); err != nil {
				s.keep(record.Step{Name: "warm-up", Concurrency: 1, GenTokens: size.gen, Requests: []record.Request{r}})
				return err
			}
			s.out.Limit(record.NoteWarmUpFailed, "%s: a request to warm it up failed: %s", s.name.Model, *r.Error)
			break
		}
		s.prompts.learn(bytes, r.PromptTokens)
		s.pace = paceOf(r, size)
		s.describe(ctx)
	}
	s.server.view.await(ctx, s.name.Model)
	s.describe(ctx)
	if s.facts.Context == nil {
		s.out.Limit(record.NoteNoContext, "%s does not tell its context length, so steps are not fitted to it", s.name.ServerID)
	}
	if s.facts.Slots == nil {
		s.out.Limit(sample.NoteNoSlots, "%s does not tell how many requests it runs at once", s.name.ServerID)
	}
	return ctx.Err()
}

// describe fills in the set-up from the server, and from what the monitor sees of it.
func (s *subject) describe(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, AskTimeout)
	defer cancel()
	facts, err := s.server.driver.Describe(ctx, s.model)
	if err != nil {
		facts = s.facts
	}
	seen := s.server.view.entry(s.name.Model)
	facts.Context = aboveZero(cmp.Or(facts.Context, seen.ContextTokens))
	facts.Slots = aboveZero(cmp.Or(facts.Slots, seen.SlotsTotal))
	facts.OwnContext = facts.OwnContext || !maybe.Or(seen.SharedPool, true)
	s.facts = facts
	s.context = cmp.Or(s.context, maybe.Value(facts.Context))
	reader, ok := s.server.driver.(engines.PoolReader)
	if ok {
		s.pool = maybe.Value(reader.Pool(seen.Flags))
	}
	for _, limitation := range facts.Limitations {
		s.out.Limit(limitation.Code, "%s", limitation.Message)
	}
	setup := s.setup()
	setup.Version = cmp.Or(Text(facts.Version), seen.Version)
	setup.Quant = cmp.Or(seen.Quant, Text(facts.Quant))
	setup.ModelBytes = cmp.Or(facts.Bytes, seen.ModelBytes)
	setup.GPUShare = cmp.Or(seen.GPUShare, facts.GPUShare)
	setup.ContextTokens, setup.Slots = facts.Context, facts.Slots
	if len(seen.Flags) > 0 {
		setup.Flags = seen.Flags
	}
	setup.Hardware = cmp.Or(s.server.view.hardware(s.server.target.Hardware), setup.Hardware)
}

func aboveZero(n *int64) *int64 {
	if maybe.Value(n) <= 0 {
		return nil
	}
	return n
}

// sharedTokens is the size of the KV pool that the slots may share. The context must be known.
func (s *subject) sharedTokens() int64 { return max(s.pool, *s.facts.Context) }

// room is the most tokens that each of so many requests may hold. Overfilling a
// shared pool fails every running request, other people's too.
func (s *subject) room(users int64) int64 {
	whole := *s.facts.Context
	switch {
	case s.facts.OwnContext || s.plan.Exclusive:
		return whole
	case s.crowded:
		return min(whole, s.sharedTokens()/2/users)
	}
	return min(whole, s.sharedTokens()*4/5/users)
}

// misfit says why a step cannot be run, or is empty.
func (s *subject) misfit(size shape) string {
	need := size.prompt + size.gen
	switch {
	case s.facts.Context == nil:
	case need >= *s.facts.Context:
		return fmt.Sprintf("a prompt of %d tokens and a reply of %d do not fit the context of %d", size.prompt, size.gen, *s.facts.Context)
	case need > s.room(size.users):
		return fmt.Sprintf("%d × %d tokens leave no room for others in a context of %d that the slots may share; --exclusive runs it all the same",
			size.users, need, s.sharedTokens())
	}
	return ""
}

// survived is called after a failed request. It gives the monitor time to find
// a death since the given time, and returns that as an error.
func (s *subject) survived(ctx context.Context, since time.Time) error {
	_, down := s.server.offers(ctx)
	death := s.server.view.death(ctx, since, down != nil)
	s.collectEvents()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case death != nil && death.Kind == monitor.OOMKill:
		return errors.New("out of memory: " + death.Message)
	case death != nil:
		return errors.New("the server died: " + death.Message)
	case down != nil:
		return fmt.Errorf("the server died or stopped answering: %w", down)
	}
	return nil
}

// savedName is a model's name in a run. Some engines name a model by its path.
func savedName(model string) string { return text.Clean(text.Unhome(model)) }
