package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/engines"
	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

// subject is one model being measured on one server.
type subject struct {
	*server
	name record.Subject
	// model is the name as the server takes it.
	model   string
	facts   engines.Facts
	counter engines.TokenCounter
	prompts *prompts
	pace    pace
	// context is what the model is loaded with, on a server that lets it be set.
	context int64
	// crowded is set when others were using the server as the sweep began.
	crowded bool
}

func (s *subject) setup() *record.Setup { return s.run.Setup(s.name) }

func (s *subject) steps() []record.Step {
	return s.run.StepsOf(s.name)
}

func (s *subject) conclude(verdict *sample.Note) { s.setup().Verdict = verdict }

func (s *subject) say(format string, args ...any) {
	s.Sweep.say(s.name.Model + ": " + fmt.Sprintf(format, args...))
}

// keep summarises a step, adds it to the run and saves that.
func (s *subject) keep(step record.Step) record.Step {
	step.Subject = s.name
	step.Summary = summary.Of(step)
	if step.Skipped != nil {
		step.Notes = append(step.Notes, note("skipped", "%s", *step.Skipped))
		s.limit("skipped", "%s, %s: %s", s.name.Model, describeStep(step), *step.Skipped)
	}
	s.run.Steps = append(s.run.Steps, step)
	s.collectEvents()
	s.save()
	return step
}

// terms keep a model loaded as it was, and for long enough to reach the next request.
func (s *subject) terms() (context int64, expires time.Time) {
	if s.lease == nil {
		return 0, time.Time{}
	}
	expires = time.Now().Add(5 * time.Minute)
	if was := s.lease.resident(s.model); was.Expires.After(time.Now().Add(time.Minute)) {
		expires = was.Expires
	}
	return s.context, expires
}

// warmUp loads the model, learns what the server says of it, and times a first request.
func (s *subject) warmUp(ctx context.Context) error {
	s.say("warming up")
	s.describe(ctx)
	// Small, so as to harm nobody before the context is known. The first pays for the load.
	for _, size := range []shape{{prompt: 8, gen: 4}, {prompt: 48, gen: 16}} {
		bytes := s.prompts.size(size.prompt)
		started := time.Now()
		r, err := s.send(ctx, engines.Request{Prompt: s.prompts.text(bytes), MaxTokens: size.gen, Force: true, NoCache: true, Trial: true})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			if err = s.survived(ctx, started); err != nil {
				s.keep(record.Step{Name: "warm-up", Concurrency: 1, GenTokens: size.gen, Requests: []record.Request{r}})
				return err
			}
			s.limit("warm_up_failed", "%s: a request to warm it up failed: %s", s.name.Model, *r.Error)
			break
		}
		s.prompts.learn(bytes, r.PromptTokens)
		// Where the server counts nothing, the sizes asked for stand in.
		s.pace.prompt = time.Duration(float64(time.Second) / cmp.Or(maybe.Value(r.PromptTokS), float64(size.prompt)*1000/cmp.Or(maybe.Value(r.TTFTMs), 1)))
		s.pace.gen = time.Duration(cmp.Or(maybe.Value(r.TPOTMs), (maybe.Value(r.TotalMs)-maybe.Value(r.TTFTMs))/float64(size.gen)) * float64(time.Millisecond))
		s.describe(ctx)
	}
	s.view.await(ctx, s.name.Model)
	s.describe(ctx)
	if s.facts.Context == nil {
		s.limit("no_context", "%s does not tell its context length, so steps are not fitted to it", s.name.ServerID)
	}
	if s.facts.Slots == nil {
		s.limit("no_slots", "%s does not tell how many requests it runs at once", s.name.ServerID)
	}
	return ctx.Err()
}

// describe fills in the set-up from the server, and from what the monitor sees of it.
func (s *subject) describe(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	facts, err := s.driver.Describe(ctx, s.model)
	if err != nil {
		facts = s.facts
	}
	seen := s.view.entry(s.name.Model)
	facts.Context, facts.Slots = cmp.Or(facts.Context, seen.ContextTokens), cmp.Or(facts.Slots, seen.SlotsTotal)
	if maybe.Value(facts.Context) <= 0 {
		facts.Context = nil
	}
	if maybe.Value(facts.Slots) <= 0 {
		facts.Slots = nil
	}
	facts.OwnContext = facts.OwnContext || seen.SharedPool != nil && !*seen.SharedPool
	s.facts = facts
	s.context = cmp.Or(s.context, maybe.Value(facts.Context))
	for _, limitation := range facts.Limitations {
		s.limit(string(limitation.Code), "%s", limitation.Message)
	}
	setup := s.setup()
	setup.Version, setup.Quant = cmp.Or(text(facts.Version), seen.Version), cmp.Or(seen.Quant, text(facts.Quant))
	setup.ModelBytes, setup.GPUShare = cmp.Or(facts.Bytes, seen.ModelBytes), cmp.Or(seen.GPUShare, facts.GPUShare)
	setup.ContextTokens, setup.Slots = facts.Context, facts.Slots
	if len(seen.Flags) > 0 {
		setup.Flags = seen.Flags
	}
	setup.Hardware = cmp.Or(s.view.hardware(s.target.Hardware), setup.Hardware)
}

// room is the most tokens that each of so many requests may hold. Overfilling a
// shared pool fails every running request, other people's too.
func (s *subject) room(users int64) int64 {
	whole := *s.facts.Context
	switch {
	case s.facts.OwnContext || s.plan.Exclusive:
		return whole
	case s.crowded:
		return whole / 2 / users
	}
	return whole * 4 / 5 / users
}

// misfit says why a step cannot be run, or is empty.
func (s *subject) misfit(size shape) string {
	switch need := size.prompt + size.gen; {
	case s.facts.Context == nil:
	case need >= *s.facts.Context:
		return fmt.Sprintf("a prompt of %d tokens and a reply of %d do not fit the context of %d", size.prompt, size.gen, *s.facts.Context)
	case need > s.room(size.users):
		return fmt.Sprintf("%d × %d tokens leave no room for others in a context of %d that the slots may share; --exclusive runs it all the same",
			size.users, need, *s.facts.Context)
	}
	return ""
}

// survived is called after a failed request. It gives the monitor time to find
// a death since the given time, and returns that as an error.
func (s *subject) survived(ctx context.Context, since time.Time) error {
	_, down := s.offers(ctx)
	death := s.view.death(ctx, since, down != nil)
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

// text is for words from outside; nil if there are none.
func text(s string) *string { return maybe.NonZero(sample.Clean(s)) }

// savedName is a model's name in a run. vLLM and SGLang name a model by its path.
func savedName(model string) string { return sample.Clean(sample.Unhome(model)) }
