package bench

import (
	"cmp"
	"context"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
)

// guessedDepth is as far as depth goes on a server that does not tell its context.
const guessedDepth = 8192

func depth(ctx context.Context, s *subject) error {
	if err := s.warmUp(ctx); err != nil {
		return err
	}
	base := shape{users: 1, gen: cmp.Or(s.plan.GenTokens, 128), repeat: cmp.Or(s.plan.Repeat, 2)}
	longest := int64(guessedDepth)
	if s.facts.Context != nil {
		longest = deepest(s.room(1), base.gen)
		if s.room(1) < *s.facts.Context {
			s.out.Limit(record.NoteRoomLeft, "%s: prompts stop at %d tokens, to leave others room in a context of %d that the slots may share; --exclusive goes to the limit",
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
		s.out.Progress.Step(i, len(lengths))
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

// deepest is the longest prompt that has room. It is rounded, so that runs on one context
// compare, and within the limit, whatever context a server claims.
func deepest(room, gen int64) int64 {
	const grain = 32
	free := min(room, 4*MaxTokens) - gen - 1
	// A made-up prompt can come out 2% longer than it was meant.
	safe := free * 100 / 102
	return min(MaxTokens, max(grain, safe/grain*grain))
}
