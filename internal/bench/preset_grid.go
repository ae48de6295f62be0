package bench

import (
	"cmp"
	"context"
	"time"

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
	steps := models * max(1, len(p.Concurrency)) * max(1, len(p.PromptTokens))
	if steps > MaxSteps {
		return Usage("the grid has %d steps, and the limit is %d: give fewer values", steps, MaxSteps)
	}
	var requests int64
	for _, s := range p.grid() {
		requests += int64(models) * s.users * s.repeat
	}
	if requests > MaxRequests {
		return Usage("the grid has %d requests, and the limit is %d: lower --repeat or --concurrency", requests, MaxRequests)
	}
	return nil
}

func grid(ctx context.Context, s *subject) error {
	shapes := s.plan.grid()
	if err := s.warmUp(ctx); err != nil {
		return err
	}
	defer func() { s.conclude(summary.Scaling(s.steps(), s.facts.Slots)) }()
	began := time.Now()
	for i, shape := range shapes {
		s.out.Progress.Step(i, len(shapes))
		if _, err := s.sized(ctx, shape); err != nil {
			return err
		}
	}
	if s.plan.Repeat > 0 {
		return nil
	}
	return s.extend(ctx, began.Add(summary.DriftTime), false)
}
