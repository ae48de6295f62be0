package summary

import (
	"cmp"
	"slices"

	"llmtop/internal/bench/record"
)

// Cold names the step in which a model is loaded.
const Cold = "cold"

// speedWeight is generation speed's share of a score; the wait for the first token has the rest.
const speedWeight = 0.7

// RankModels ranks each server's models. A score is out of 100: 70 for speed as
// a share of the best, and 30 for the best wait as a share of its own.
func RankModels(run record.Run) []record.Rank {
	var ranking, rivals []record.Rank
	for i, setup := range run.Setups {
		rivals = append(rivals, figures(run, setup))
		lastOfServer := i == len(run.Setups)-1 || run.Setups[i+1].ServerID != setup.ServerID
		if lastOfServer {
			score(rivals)
			ranking = append(ranking, rivals...)
			rivals = nil
		}
	}
	for i := range ranking {
		ranking[i].ScoreInterval = modelInterval(run, ranking[i])
	}
	return ranking
}

// modelInterval is from how far each request is off the medians of its task, weighted as the score is.
func modelInterval(run record.Run, rank record.Rank) *record.Interval {
	if rank.Score == nil {
		return nil
	}
	var scores []float64
	for _, step := range run.StepsOf(rank.Subject) {
		for _, r := range Succeeded(step.Requests) {
			sum := step.Summary
			known := r.DecodeTokS != nil && r.TTFTMs != nil && sum.DecodeTokS.P50 != nil && sum.TTFTMs.P50 != nil
			if known && step.Name != Cold {
				speed, wait := *r.DecodeTokS / *sum.DecodeTokS.P50, *sum.TTFTMs.P50 / *r.TTFTMs
				scores = append(scores, speedWeight*speed+(1-speedWeight)*wait)
			}
		}
	}
	return spreadOf(scores, launchWorth).Around(rank.Score)
}

// figures gives a subject's medians over its warm requests, and its peak memory. It has no rank yet.
func figures(run record.Run, setup record.Setup) record.Rank {
	rank := record.Rank{Subject: setup.Subject, ModelBytes: setup.ModelBytes, GPUShare: setup.GPUShare}
	steps := run.StepsOf(setup.Subject)
	var warm record.Step
	for _, step := range steps {
		if step.Name != Cold {
			warm.Requests = append(warm.Requests, step.Requests...)
		} else if len(step.Requests) > 0 {
			rank.LoadMs = step.Requests[0].LoadMs
		}
	}
	all := figuresOf(warm)
	rank.DecodeTokS, rank.PromptTokS, rank.TTFTMs = all.DecodeTokS.P50, all.PromptTokS.P50, all.TTFTMs.P50
	rank.PeakMemoryBytes = peak(Values(steps, func(s record.Step) *int64 { return s.Summary.PeakMemoryBytes }))
	return rank
}

// score gives scores and ranks, and sorts the best to the front. Those without figures come last.
func score(rivals []record.Rank) {
	unscored := func(r record.Rank) bool { return r.DecodeTokS == nil || r.TTFTMs == nil }
	scored := slices.DeleteFunc(slices.Clone(rivals), unscored)
	if len(scored) == 0 {
		return
	}
	fastest := slices.Max(Values(scored, func(r record.Rank) *float64 { return r.DecodeTokS }))
	soonest := slices.Min(Values(scored, func(r record.Rank) *float64 { return r.TTFTMs }))
	for i, r := range scored {
		scored[i].Score = new(100 * (speedWeight**r.DecodeTokS/fastest + (1-speedWeight)*soonest / *r.TTFTMs))
	}
	slices.SortStableFunc(scored, func(a, b record.Rank) int { return cmp.Compare(*b.Score, *a.Score) })
	for i := range scored {
		scored[i].Rank = new(int64(i + 1))
	}
	for _, r := range rivals {
		if unscored(r) {
			scored = append(scored, r)
		}
	}
	copy(rivals, scored)
}
