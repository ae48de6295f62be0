package summary

import (
	"cmp"
	"slices"

	"llmtop/internal/bench/record"
	"llmtop/internal/maybe"
)

// RankVariants ranks a run's settings. A score is out of 100: the mean, over the
// steps that all of them measured, of the pace as a share of that step's best.
// Settings that failed in any way get no rank.
func RankVariants(run record.Run) []record.Rank {
	type load struct {
		name               string
		users, prompt, gen int64
	}
	var ranked, rest []record.Rank
	var paces []map[load]float64
	var loads []load
	for _, setup := range run.Setups {
		rank, steps, own := figures(run, setup), run.StepsOf(setup.Subject), map[load]float64{}
		failed := setup.Error != nil
		for _, step := range steps {
			failed = failed || step.Summary.Failed > 0
			if pace := paceOf(step); pace != nil && step.Name != Cold {
				l := load{step.Name, step.Concurrency, maybe.Value(step.PromptTokens), step.GenTokens}
				if own[l] = *pace; !slices.Contains(loads, l) {
					loads = append(loads, l)
				}
			}
		}
		if all := Values(steps, func(s record.Step) *float64 { return s.Summary.ThroughputTokS }); len(all) > 0 {
			rank.ThroughputTokS = new(slices.Max(all))
		}
		if failed || len(own) == 0 {
			rest = append(rest, rank)
		} else {
			ranked, paces = append(ranked, rank), append(paces, own)
		}
	}
	loads = slices.DeleteFunc(loads, func(l load) bool {
		return slices.ContainsFunc(paces, func(own map[load]float64) bool { return own[l] == 0 })
	})
	if len(loads) == 0 {
		// With no step in common, only their medians can be set side by side.
		score(ranked)
		return append(ranked, rest...)
	}
	for i, own := range paces {
		var sum float64
		for _, l := range loads {
			sum += own[l] / slices.MaxFunc(paces, func(a, b map[load]float64) int { return cmp.Compare(a[l], b[l]) })[l]
		}
		ranked[i].Score = new(100 * sum / float64(len(loads)))
	}
	slices.SortStableFunc(ranked, func(a, b record.Rank) int { return cmp.Compare(*b.Score, *a.Score) })
	for i := range ranked {
		ranked[i].Rank = new(int64(i + 1))
	}
	return append(ranked, rest...)
}

// paceOf is how fast a step's work got done, prompts included.
func paceOf(step record.Step) *float64 {
	switch s := step.Summary; {
	case step.Rate > 0 && s.TotalMs.Mean != nil:
		return Ratio(1, *s.TotalMs.Mean) // the arrivals set the throughput
	case s.ThroughputTokS != nil:
		return s.ThroughputTokS
	case s.DecodeTokS.Mean != nil && s.PromptTokS.Mean != nil && step.PromptTokens != nil:
		return Ratio(1, float64(*step.PromptTokens) / *s.PromptTokS.Mean + float64(step.GenTokens) / *s.DecodeTokS.Mean)
	default:
		return cmp.Or(s.DecodeTokS.Mean, s.PromptTokS.Mean)
	}
}
