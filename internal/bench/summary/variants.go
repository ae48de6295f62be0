package summary

import (
	"cmp"
	"slices"

	"llmtop/internal/bench/record"
	"llmtop/internal/maybe"
)

// load is what a step asks of a server. Settings are compared on the loads that all of them measured.
type load struct {
	name               string
	users, prompt, gen int64
}

func loadOf(step record.Step) load {
	return load{step.Name, step.Concurrency, maybe.Value(step.PromptTokens), step.GenTokens}
}

// entrant is a setting that failed in no way, with those of its steps that have a pace.
type entrant struct {
	rank  record.Rank
	steps map[load]record.Step
}

// RankVariants ranks a run's settings. A score is out of 100: the mean, over the
// steps that all of them measured, of the pace as a share of that step's best.
// Settings that failed in any way get no rank.
func RankVariants(run record.Run) []record.Rank {
	var entrants []entrant
	var unranked []record.Rank
	for _, setup := range run.Setups {
		e, sound := enter(run, setup)
		if sound {
			entrants = append(entrants, e)
		} else {
			unranked = append(unranked, e.rank)
		}
	}
	ranked := make([]record.Rank, len(entrants))
	for i, e := range entrants {
		ranked[i] = e.rank
	}
	loads, best := commonLoads(run, entrants)
	if len(loads) == 0 || len(entrants) == 0 {
		// With no step in common, only their medians can be set side by side.
		score(ranked)
		return slices.Concat(ranked, unranked)
	}
	scores := make([]byRound, len(entrants))
	for i, e := range entrants {
		scores[i] = e.scores(loads, best)
	}
	for i, estimate := range estimateScores(scores) {
		ranked[i].Score, ranked[i].ScoreInterval, ranked[i].Rounds = &estimate.score, estimate.interval, len(scores[i])
	}
	slices.SortStableFunc(ranked, func(a, b record.Rank) int { return cmp.Compare(*b.Score, *a.Score) })
	for i := range ranked {
		ranked[i].Rank = new(int64(i + 1))
	}
	return slices.Concat(ranked, unranked)
}

func enter(run record.Run, setup record.Setup) (e entrant, sound bool) {
	e = entrant{rank: figures(run, setup), steps: map[load]record.Step{}}
	failed := setup.Error != nil
	steps := run.StepsOf(setup.Subject)
	for _, step := range steps {
		failed = failed || step.Summary.Failed > 0
		if paceOf(step) != nil && step.Name != Cold {
			e.steps[loadOf(step)] = step
		}
	}
	throughputs := Values(steps, func(s record.Step) *float64 { return s.Summary.ThroughputTokS })
	if len(throughputs) > 0 {
		e.rank.ThroughputTokS = new(slices.Max(throughputs))
	}
	return e, !failed && len(e.steps) > 0
}

// commonLoads are those that every entrant measured, in the run's order, with the best pace at each.
func commonLoads(run record.Run, entrants []entrant) (loads []load, best map[load]float64) {
	best = map[load]float64{}
	for _, step := range run.Steps {
		l := loadOf(step)
		lacks := func(e entrant) bool {
			_, has := e.steps[l]
			return !has
		}
		if slices.Contains(loads, l) || slices.ContainsFunc(entrants, lacks) {
			continue
		}
		loads = append(loads, l)
		for _, e := range entrants {
			best[l] = max(best[l], *paceOf(e.steps[l]))
		}
	}
	return loads, best
}

// scores has the entrant's score in each round in which it finished all the loads.
func (e entrant) scores(loads []load, best map[load]float64) byRound {
	shares := map[int][]float64{}
	var whole float64
	for _, l := range loads {
		step := e.steps[l]
		whole += *paceOf(step) / best[l]
		for _, part := range splitRounds(step, len(step.Rounds)) {
			pace, number := paceOf(part), part.Rounds[0].Number
			if pace != nil {
				shares[number] = append(shares[number], *pace/best[l])
			}
		}
	}
	scores := byRound{}
	for number, list := range shares {
		if len(list) == len(loads) {
			scores[number] = 100 * *Stats(list).Mean
		}
	}
	if len(scores) == 0 {
		scores[1] = 100 * whole / float64(len(loads))
	}
	return scores
}

// paceOf is how fast a step's work got done, prompts included.
func paceOf(step record.Step) *float64 {
	s := step.Summary
	bothSpeeds := s.DecodeTokS.Mean != nil && s.PromptTokS.Mean != nil && step.PromptTokens != nil
	switch {
	case step.Rate > 0 && s.TotalMs.Mean != nil:
		return Ratio(1, *s.TotalMs.Mean) // the arrivals set the throughput
	case s.ThroughputTokS != nil:
		return Ratio(*s.ThroughputTokS, 1)
	case bothSpeeds:
		return Ratio(1, float64(*step.PromptTokens) / *s.PromptTokS.Mean + float64(step.GenTokens) / *s.DecodeTokS.Mean)
	default:
		return Ratio(maybe.Value(cmp.Or(s.DecodeTokS.Mean, s.PromptTokS.Mean)), 1)
	}
}
