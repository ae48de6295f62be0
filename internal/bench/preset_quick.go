package bench

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
)

const (
	// quickTime runs from the end of the warm-up.
	quickTime = 30 * time.Second
	// mostUsers ends the doubling on a server that does not tell its slots.
	mostUsers = 256
	// quickRepeat is how many requests each user sends where there is time.
	quickRepeat = 3
)

// A fixed ladder of sizes lets two runs on one machine come out comparable.
var quickSizes = []shape{
	{prompt: 512, gen: 128}, {prompt: 128, gen: 128}, {prompt: 128, gen: 64}, {prompt: 64, gen: 64}, {prompt: 32, gen: 32}, {prompt: 16, gen: 16},
}

// pace is how long one user waits for each token of a prompt and of a reply.
type pace struct{ prompt, gen time.Duration }

// paceOf is a request's. Where the server counts nothing, the sizes asked for stand in.
func paceOf(r record.Request, asked shape) pace {
	first, whole := maybe.Value(r.TTFTMs), maybe.Value(r.TotalMs)
	promptTokS := cmp.Or(maybe.Value(r.PromptTokS), float64(asked.prompt)*1000/cmp.Or(first, 1))
	tokenMs := cmp.Or(maybe.Value(r.TPOTMs), (whole-first)/float64(asked.gen))
	return pace{prompt: time.Duration(float64(time.Second) / promptTokS), gen: time.Duration(tokenMs * float64(time.Millisecond))}
}

// round estimates one request from each user. Batching saves nothing on
// prompts, and at least a little on replies.
func (p pace) round(s shape, slots *int64) time.Duration {
	batch := 1.0
	if slots != nil {
		batch = float64(min(s.users, *slots))
	}
	replies := float64(s.users) / math.Pow(batch, 0.25)
	return time.Duration(s.users*s.prompt)*p.prompt + time.Duration(replies*float64(s.gen)*float64(p.gen))
}

// quickLevels doubles to one step past the slots, or to a first guess where those are unknown.
func quickLevels(slots *int64) []int64 {
	if slots == nil {
		return []int64{1, 2, 4}
	}
	levels := []int64{1}
	for n := int64(1); n <= *slots && n < MaxConcurrency; n *= 2 {
		levels = append(levels, 2*n)
	}
	return levels
}

// quickSize is the largest size at which all levels fit the time and the context.
func (s *subject) quickSize(levels []int64) shape {
	for i, size := range quickSizes {
		var total time.Duration
		fits := true
		for _, users := range levels {
			size.users = users
			fits = fits && s.misfit(size) == ""
			// A server with more slots batches better than this estimate, so its higher levels are not counted.
			if size.users <= 8 {
				total += s.pace.round(size, s.facts.Slots)
			}
		}
		suits := fits && total < quickTime*2/3
		if suits || i == len(quickSizes)-1 {
			return size
		}
	}
	return shape{}
}

func quick(ctx context.Context, s *subject) error {
	if err := s.warmUp(ctx); err != nil {
		return err
	}
	defer func() { s.conclude(summary.Scaling(s.steps(), s.facts.Slots)) }()
	earlier := s.steps()
	if len(earlier) > 0 {
		return s.repeatSteps(ctx, earlier)
	}
	deadline := time.Now().Add(quickTime)
	if err := s.climb(ctx); err != nil {
		return err
	}
	return s.extend(ctx, deadline, true)
}

// climb doubles the users until the time is up, or more no longer help.
func (s *subject) climb(ctx context.Context) error {
	levels := quickLevels(s.facts.Slots)
	size := s.sameSize(s.quickSize(levels))
	if err := s.calibrate(ctx, size.prompt); err != nil {
		return err
	}
	deadline := time.Now().Add(quickTime)
	size.users = 1
	round := s.pace.round(size, nil)
	var best float64
	for i := 0; i < len(levels); i++ {
		size.users = levels[i]
		left := time.Until(deadline)
		if i > 0 && round > left {
			s.outOfTime(levels[i:])
			return nil
		}
		size.repeat = affordableRepeat(round, left, len(levels)-i)
		s.out.Progress.Step(i, len(levels))
		step, err := s.within(ctx, deadline, i == 0, size)
		switch {
		case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
			s.outOfTime(levels[i:])
			return nil
		case err != nil || step.Skipped != nil:
			return err
		case step.Summary.Failed == step.Summary.Requests:
			return errAllFailed
		}
		throughput := maybe.Value(step.Summary.ThroughputTokS)
		rising := throughput > best*summary.Gain
		growth := 2.0
		if rising && best > 0 && size.users < maybe.Value(s.facts.Slots) {
			growth = max(1, 2*best/throughput)
		}
		round = time.Duration(growth * *step.WallMs * float64(time.Millisecond) / float64(size.repeat))
		best = max(best, throughput)
		if s.facts.Slots == nil {
			if !rising && i > 0 {
				return nil
			}
			if i == len(levels)-1 && size.users < mostUsers {
				levels = append(levels, 2*size.users)
			}
		}
	}
	return nil
}

// affordableRepeat is how many requests each user may send at a level where one each takes round. levels counts it and those to come.
func affordableRepeat(round, left time.Duration, levels int) int64 {
	// Each level to come may take twice as long as the one before.
	ahead := round * time.Duration(1<<min(levels, 8)-2)
	// A quarter of the time is kept in reserve. This level gets half of what the later ones leave.
	spare := left*3/4 - ahead
	affordable := int64(spare / 2 / max(round, 1))
	return min(max(1, affordable), quickRepeat)
}

// within runs a step, and gives it up at the deadline unless it is needed.
func (s *subject) within(ctx context.Context, deadline time.Time, needed bool, size shape) (record.Step, error) {
	if !needed {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	return s.sized(ctx, size)
}

func (s *subject) outOfTime(levels []int64) {
	s.out.Limit(record.NoteOutOfTime, "%s: no time was left for concurrency %s; a grid has no time limit", s.name.Model, joinCounts(levels))
}

// sameSize keeps the quick preset to its first size for every variant that has room for it, so that they compare.
func (s *subject) sameSize(size shape) shape {
	steps := s.out.run.Steps
	i := slices.IndexFunc(steps, func(step record.Step) bool { return step.PromptTokens != nil })
	if s.name.Variant == "" || i < 0 {
		return size
	}
	first := shape{users: size.users, prompt: *steps[i].PromptTokens, gen: steps[i].GenTokens}
	if s.misfit(first) != "" {
		return size
	}
	return first
}

// repeatSteps sends again what the subject's first round sent, so that the rounds compare.
func (s *subject) repeatSteps(ctx context.Context, steps []record.Step) error {
	for i, step := range steps {
		if step.PromptTokens == nil || len(step.Rounds) == 0 {
			continue
		}
		s.out.Progress.Step(i, len(steps))
		repeat := step.Summary.Requests / step.Concurrency / int64(len(step.Rounds))
		_, err := s.sized(ctx, shape{users: step.Concurrency, prompt: *step.PromptTokens, gen: step.GenTokens, repeat: max(1, repeat)})
		if err != nil {
			return err
		}
	}
	return nil
}
