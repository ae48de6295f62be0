package bench

import (
	"cmp"
	"context"
	"errors"

	"llmtop/internal/bench/summary"
)

func (p Plan) grid() []shape {
	users, lengths := p.Concurrency, p.PromptTokens
	if len(users) == 0 {
		users = []int64{1}
	}
	if len(lengths) == 0 {
		lengths = []int64{128}
	}
	var shapes []shape
	for _, length := range lengths {
		for _, n := range users {
			shapes = append(shapes, shape{users: n, prompt: length, gen: cmp.Or(p.GenTokens, 128), repeat: cmp.Or(p.Repeat, 3)})
		}
	}
	return shapes
}

func (p Plan) validateGrid() error {
	models := max(1, len(p.Models))
	if steps := models * max(1, len(p.Concurrency)) * max(1, len(p.PromptTokens)); steps > MaxSteps {
		return usage("the grid has %d steps, and the limit is %d: give fewer values", steps, MaxSteps)
	}
	var requests int64
	for _, s := range p.grid() {
		requests += int64(models) * s.users * s.repeat
	}
	if requests > MaxRequests {
		return usage("the grid has %d requests, and the limit is %d: lower --repeat or --concurrency", requests, MaxRequests)
	}
	return nil
}

func grid(ctx context.Context, s *subject) error {
	shapes := s.plan.grid()
	if err := s.warmUp(ctx); err != nil {
		return err
	}
	for i, shape := range shapes {
		s.span(i, len(shapes))
		if _, err := s.sized(ctx, shape); err != nil {
			return err
		}
	}
	s.conclude(summary.Scaling(s.steps(), s.facts.Slots))
	return nil
}

// guessedDepth is as far as depth goes on a server that does not tell its context.
const guessedDepth = 8192

func depth(ctx context.Context, s *subject) error {
	if err := s.warmUp(ctx); err != nil {
		return err
	}
	base := shape{users: 1, gen: cmp.Or(s.plan.GenTokens, 128), repeat: cmp.Or(s.plan.Repeat, 2)}
	longest := int64(guessedDepth)
	if s.facts.Context != nil {
		// Rounded, so that runs on one context compare.
		longest = max(32, (s.room(1)-base.gen-1)*100/102/32*32)
		if s.room(1) < *s.facts.Context {
			s.limit("room_left", "%s: prompts stop at %d tokens, to leave others room in a context of %d that the slots may share; --exclusive goes to the limit",
				s.name.Model, longest, *s.facts.Context)
		}
	}
	var lengths []int64
	for n := int64(128); n*5/4 < longest; n *= 2 {
		lengths = append(lengths, n)
	}
	lengths = append(lengths, longest)
	defer func() { s.conclude(summary.Depth(s.steps())) }()
	for i, length := range lengths {
		s.span(i, len(lengths))
		base.prompt = length
		step, err := s.sized(ctx, base)
		if err != nil || step.Skipped != nil {
			return err
		}
		if step.Summary.Failed == step.Summary.Requests {
			return errAllFailed
		}
	}
	return nil
}

var errAllFailed = errors.New("every request of a step failed, so no heavier one was tried")
