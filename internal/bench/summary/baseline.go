package summary

import (
	"math/bits"
	"slices"

	"llmtop/internal/bench/record"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// leastReply is the fewest tokens that a reply needs for its speed to be a measure.
const leastReply = 16

// Speeds are the steps of one run that can be a baseline, by server and model.
type Speeds map[record.Subject][]sample.BaselinePoint

// SpeedsOf picks them.
func SpeedsOf(run record.Run) Speeds {
	speeds := Speeds{}
	for _, step := range run.Steps {
		point, ok := baselinePoint(run, step)
		if ok {
			who := record.Subject{ServerID: step.ServerID, Model: text.Unhome(step.Model)}
			speeds[who] = append(speeds[who], point)
		}
	}
	return speeds
}

// Baseline is the best that a server's model did in these runs, at each concurrency and each doubling of depth.
func Baseline(runs []Speeds, who record.Subject) sample.Baseline {
	who.Model = text.Unhome(who.Model)
	var best []sample.BaselinePoint
	for _, speeds := range runs {
		for _, point := range speeds[who] {
			i := slices.IndexFunc(best, func(p sample.BaselinePoint) bool {
				return p.Concurrency == point.Concurrency && bits.Len64(uint64(p.Depth)) == bits.Len64(uint64(point.Depth))
			})
			if i < 0 {
				best = append(best, point)
			} else if point.StreamTokS > best[i].StreamTokS {
				best[i] = point
			}
		}
	}
	return sample.Baseline{Points: best}
}

func baselinePoint(run record.Run, step record.Step) (sample.BaselinePoint, bool) {
	sum, setup := step.Summary, run.Setup(step.Subject)
	// Beside requests that failed, the rest ran faster than so many streams would.
	complete := step.WallMs != nil && sum.Requests > 0 && sum.Failed == 0
	counted := sum.DecodeTokS.P50 != nil && sum.PromptTokens != nil && sum.GenTokens != nil
	if setup == nil || !complete || !counted {
		return sample.BaselinePoint{}, false
	}
	// Past the slots, requests wait in turn and each runs faster than so many streams would.
	withinSlots := step.Concurrency > 1 && setup.Slots != nil && step.Concurrency <= *setup.Slots
	together := step.Concurrency == 1 || withinSlots
	point := sample.BaselinePoint{
		Run: run.ID, Concurrency: step.Concurrency, Depth: (*sum.PromptTokens + *sum.GenTokens/2) / sum.Requests, StreamTokS: *sum.DecodeTokS.P50,
		Context: setup.ContextTokens, GPUShare: setup.GPUShare, Flags: setup.Flags,
	}
	if setup.Version != nil {
		point.Version = *setup.Version
	}
	// Older runs kept the client's speed of a reply that came in bursts, which is too high.
	bursts := slices.ContainsFunc(step.Notes, func(n sample.Note) bool { return n.Code == record.NoteBursts })
	corrected := slices.ContainsFunc(step.Requests, func(r record.Request) bool { return r.Buffered })
	trusted := corrected || !bursts
	return point, together && trusted && *sum.GenTokens/sum.Requests >= leastReply
}
