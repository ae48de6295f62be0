package bench

import (
	"context"
	"slices"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/sample"
)

const (
	// mostPasses is how often a step is sent in all, however little time that takes.
	mostPasses = 10
	// steadyMargin is an interval, as a fraction of its figure, that needs no more requests.
	steadyMargin = 0.025
)

// repeatable is a step that can be sent again, and the time that it took.
type repeatable struct {
	size shape
	took time.Duration
}

// extend sends the subject's steps again, in turns, for as long as their figures scatter and there is time.
// Three requests in a row cannot show how a machine drifts, and `compare` would have to allow for the worst.
// No pass over the steps begins after the deadline. With strict set, a step that would end after it is left out too.
func (s *subject) extend(ctx context.Context, deadline time.Time, strict bool) error {
	// A flag sweep has its rounds for this, and other people's server gets no more load than it must.
	if s.out.round > 0 || s.crowded {
		return nil
	}
	again, requests := repeatables(s.steps())
	passes := min(mostPasses, MaxRequests/max(1, requests*int64(len(s.server.models))))
	s.out.extending = true
	defer func() { s.out.extending = false }()
	defer s.out.Progress.label("")
	for range passes - 1 {
		steps := s.steps()
		worthMore := slices.ContainsFunc(steps, scatters) && !slices.ContainsFunc(steps, troubled)
		if !worthMore || !time.Now().Before(deadline) {
			return nil
		}
		s.out.Progress.label("again, as the figures scatter: ")
		for _, step := range again {
			// It can take a little longer than it first did.
			fits := step.took*5/4 < time.Until(deadline)
			if strict && !fits {
				continue
			}
			if _, err := s.sized(ctx, step.size); err != nil {
				return err
			}
		}
	}
	return nil
}

// repeatables picks the steps of made-up prompts that ran to their end, and counts their requests.
func repeatables(steps []record.Step) (again []repeatable, requests int64) {
	for _, step := range steps {
		if step.WallMs == nil || step.PromptTokens == nil || step.Skipped != nil {
			continue
		}
		size := shape{users: step.Concurrency, prompt: *step.PromptTokens, gen: step.GenTokens, repeat: step.Summary.Requests / step.Concurrency}
		again = append(again, repeatable{size, time.Duration(*step.WallMs * float64(time.Millisecond))})
		requests += step.Summary.Requests
	}
	return again, requests
}

// scatters reports whether a step was measured, and its speed is not known closely.
func scatters(step record.Step) bool {
	speed := step.Summary.DecodeTokS
	if speed.Mean == nil {
		return false
	}
	return speed.MeanInterval == nil || speed.MeanInterval.High > *speed.Mean*(1+steadyMargin)
}

// troubled reports whether a request failed, or others came to use the server.
func troubled(step record.Step) bool {
	for _, note := range step.Notes {
		if note.Code == record.NoteOtherTraffic {
			return true
		}
	}
	return step.Summary.Failed > 0
}

// recount writes a step's doubts anew, as they count its requests.
func recount(step record.Step) []sample.Note {
	fresh := doubts(step)
	outdated := func(old sample.Note) bool {
		return slices.ContainsFunc(fresh, func(n sample.Note) bool { return n.Code == old.Code })
	}
	return append(slices.DeleteFunc(slices.Clone(step.Notes), outdated), fresh...)
}
