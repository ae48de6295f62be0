package summary

import (
	"fmt"
	"slices"

	"llmtop/internal/bench/record"
	"llmtop/internal/sample"
)

// Merge adds to steps what one round measured, so that a setting keeps one step for
// each load. It returns the steps, and may change those that it was given.
func Merge(steps []record.Step, fresh record.Step, round int) []record.Step {
	if fresh.Skipped == nil {
		fresh = ofRound(fresh, round)
	}
	return Extend(steps, fresh)
}

// Extend adds a step's requests to the step of the same subject and load, or else adds the step.
// It returns the steps, and may change those that it was given.
func Extend(steps []record.Step, fresh record.Step) []record.Step {
	i := slices.IndexFunc(steps, func(have record.Step) bool { return have.Subject == fresh.Subject && loadOf(have) == loadOf(fresh) })
	switch {
	case i < 0:
		return append(steps, fresh)
	case fresh.Skipped != nil || steps[i].Skipped != nil:
		return steps
	}
	whole := steps[i]
	whole.Rounds = slices.Concat(whole.Rounds, fresh.Rounds)
	whole.Requests = slices.Concat(whole.Requests, fresh.Requests)
	whole.Series = slices.Concat(whole.Series, fresh.Series)
	if whole.WallMs != nil && fresh.WallMs != nil {
		whole.WallMs = new(*whole.WallMs + *fresh.WallMs)
	} else {
		whole.WallMs = nil
	}
	for _, note := range fresh.Notes {
		told := slices.ContainsFunc(whole.Notes, func(have sample.Note) bool { return have.Code == note.Code })
		if !told {
			whole.Notes = append(slices.Clip(whole.Notes), note)
		}
	}
	whole.Summary = Of(whole)
	steps[i] = whole
	return steps
}

// ofRound marks all that a step holds with the round that measured it.
func ofRound(step record.Step, round int) record.Step {
	step.Rounds = []record.Round{{Number: round, WallMs: step.WallMs, OtherCPUPercent: step.Summary.OtherCPUPercent}}
	step.Requests, step.Notes = slices.Clone(step.Requests), slices.Clone(step.Notes)
	for i := range step.Requests {
		step.Requests[i].Round = round
	}
	for i, note := range step.Notes {
		step.Notes[i].Message = fmt.Sprintf("in round %d, %s", round, note.Message)
	}
	return step
}

// wallOf is the rounds' time together; nil unless each has one.
func wallOf(rounds []record.Round) *float64 {
	walls := Values(rounds, func(r record.Round) *float64 { return r.WallMs })
	if len(walls) < len(rounds) {
		return nil
	}
	return total(walls)
}

// splitRounds cuts a step into so many parts of whole rounds, in order.
func splitRounds(step record.Step, count int) []record.Step {
	requests := map[int][]record.Request{}
	for _, r := range step.Requests {
		requests[r.Round] = append(requests[r.Round], r)
	}
	parts := make([]record.Step, count)
	for i := range parts {
		part := step
		part.Rounds = step.Rounds[len(step.Rounds)*i/count : len(step.Rounds)*(i+1)/count]
		part.WallMs, part.Requests, part.Series = wallOf(part.Rounds), nil, nil
		for _, round := range part.Rounds {
			part.Requests = append(part.Requests, requests[round.Number]...)
		}
		part.Summary = figuresOf(part)
		parts[i] = part
	}
	return parts
}
