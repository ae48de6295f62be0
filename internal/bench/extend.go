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

// extend sends the subject's steps again, in turns, for as long as their figures scatter and there is time.
// Three requests in a row cannot show how a machine drifts, and `compare` would have to allow for the worst.
// inTime reports whether a pass that takes so long may begin.
func (s *subject) extend(ctx context.Context, inTime func(pass time.Duration) bool) error {
	// A flag sweep has its rounds for this, and other people's server gets no more load than it must.
	if s.out.round > 0 || s.crowded {
		return nil
	}
	var shapes []shape
	var pass time.Duration
	var requests int64
	for _, step := range s.steps() {
		if step.WallMs == nil || step.PromptTokens == nil || step.Skipped != nil {
			continue
		}
		shapes = append(shapes, shape{users: step.Concurrency, prompt: *step.PromptTokens, gen: step.GenTokens, repeat: step.Summary.Requests / step.Concurrency})
		pass += time.Duration(*step.WallMs * float64(time.Millisecond))
		requests += step.Summary.Requests
	}
	passes := min(mostPasses, MaxRequests/max(1, requests*int64(len(s.server.models))))
	s.out.extending = true
	defer func() { s.out.extending = false }()
	defer s.out.Progress.label("")
	for done := int64(1); done < passes; done++ {
		steps := s.steps()
		worthMore := slices.ContainsFunc(steps, scatters) && !slices.ContainsFunc(steps, troubled)
		if !worthMore || !inTime(pass) {
			return nil
		}
		s.out.Progress.label("again, as the figures scatter: ")
		for _, size := range shapes {
			_, err := s.sized(ctx, size)
			if err != nil {
				return err
			}
		}
	}
	return nil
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
