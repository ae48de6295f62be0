package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
)

const (
	// DefaultBudget is how long a flag sweep goes on starting rounds.
	DefaultBudget = 5 * time.Minute
	// leastRounds is the fewest that show how much one launch differs from the next.
	leastRounds = 2
	// usualRounds ends a sweep that was given no --budget. A difference that so many rounds do not show is small beside the noise.
	usualRounds = 12
)

// InTurns measures each setting once a round, so that a slow spell of the machine hits all
// alike. A setting that failed sits out the later rounds, as does one that is clearly beaten.
// subjects is how many each setting has. See Repeat for the number of rounds.
func (r *Recorder) InTurns(ctx context.Context, settings []string, subjects, least int, measure func(setting int)) {
	r.Repeat(ctx, least, len(settings) > 1, func(round int) {
		standing := summary.StandingOf(r.run.Ranking)
		mayDrop := r.plan.Rounds == 0 && round > max(least, leastRounds)
		order := slices.DeleteFunc(turnOrder(len(settings), round), func(i int) bool {
			dropped := mayDrop && standing.Beaten(settings[i])
			return r.failed(settings[i]) || dropped
		})
		r.Progress.Subjects(len(order) * subjects)
		for _, i := range order {
			if ctx.Err() != nil {
				return
			}
			r.Progress.label(roundLabel(r.round, settings[i]))
			measure(i)
		}
	})
}

func roundLabel(round int, setting string) string {
	switch {
	case round == 0:
		return ""
	case setting == "":
		return fmt.Sprintf("round %d: ", round)
	}
	return fmt.Sprintf("round %d, %s: ", round, setting)
}

// turnOrder runs every second round backwards, which cancels a steady drift, and
// starts each pair of rounds one further on, so that no setting keeps a place.
func turnOrder(count, round int) []int {
	order := make([]int, count)
	for i := range order {
		order[i] = (i + (round-1)/2) % count
	}
	if round%2 == 0 {
		slices.Reverse(order)
	}
	return order
}

// failed reports whether a setting was tried, and none of its subjects is worth another round.
func (r *Recorder) failed(variant string) bool {
	subjects := r.Subjects(variant)
	return len(subjects) > 0 && !slices.ContainsFunc(subjects, r.sound)
}

// sound reports whether a subject was measured, and nothing of it failed.
func (r *Recorder) sound(who record.Subject) bool {
	steps := r.run.StepsOf(who)
	failures := slices.ContainsFunc(steps, func(s record.Step) bool { return s.Summary.Failed > 0 })
	measured := slices.ContainsFunc(steps, func(s record.Step) bool { return s.Skipped == nil })
	return r.causes[who] == nil && measured && !failures
}

// Repeat calls run for each round, counting from 1. With --rounds it runs that many. Else it runs least,
// and if the run has settings to rank, goes on until the ranking is settled or the budget is spent.
// varied says beforehand that it will have settings, so that the first round is labelled as one.
func (r *Recorder) Repeat(ctx context.Context, least int, varied bool, run func(round int)) {
	began := time.Now()
	least = cmp.Or(int(r.plan.Rounds), least)
	defer r.Progress.label("")
	var done float64
	for round := 1; ; round++ {
		if varied || least > 1 || round > 1 {
			r.round = round
		}
		until := float64(round) / float64(max(round, least))
		if varied && r.plan.Rounds == 0 {
			until = r.shareAfter(round, least, time.Since(began))
		}
		r.Progress.window(done, until)
		r.Progress.label(roundLabel(r.round, ""))
		started := time.Now()
		run(round)
		done = until
		r.rank()
		nextEnd := time.Since(began) + time.Since(started)
		if ctx.Err() != nil || !r.goesOn(round, least, nextEnd) {
			return
		}
	}
}

// goesOn decides on another round, which would end so long after the first began.
func (r *Recorder) goesOn(rounds, least int, end time.Duration) bool {
	anySound := slices.ContainsFunc(r.run.Setups, func(setup record.Setup) bool { return r.sound(setup.Subject) })
	standing := summary.StandingOf(r.run.Ranking)
	switch {
	case !anySound:
		return false
	case rounds < least:
		return true
	case r.plan.Rounds > 0 || r.run.Best() == nil || standing.Settled():
		// One round settles nothing, unless there is only one setting.
		return false
	case rounds < leastRounds:
		return true
	}
	return rounds < r.mostRounds() && end <= cmp.Or(r.plan.Budget, DefaultBudget)
}

func (r *Recorder) mostRounds() int {
	if r.plan.Budget > 0 {
		return summary.MaxRounds
	}
	return usualRounds
}

// shareAfter guesses how much of the run is done after a round that begins at the given time.
func (r *Recorder) shareAfter(round, least int, elapsed time.Duration) float64 {
	planned := usualRounds
	if round > 1 {
		each := max(1, elapsed/time.Duration(round-1))
		planned = min(r.mostRounds(), int(cmp.Or(r.plan.Budget, DefaultBudget)/each))
	}
	return float64(round) / float64(max(round, least, planned))
}
