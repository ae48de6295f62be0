package ceiling

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"time"

	"llmtop/internal/sample"
)

const (
	// A shorter reply's speed is mostly noise, and fewer replies make no habit.
	leastReplyTokens = 16
	leastReplies     = 3
	// A reply at this share of the usual speed was still usual.
	stillUsual = 0.85
	// Depths count as alike within each doubling from here on.
	shallow = 256
)

// Reply is a past request of one model, with the set-up that it ran under.
type Reply struct {
	// Started is when it took its slot, and FirstToken when its prompt was done.
	Started, FirstToken, Ended time.Time
	PromptTokens, Tokens       int64
	TokS                       float64
	Setup                      *Setup
}

// Setup is what a model ran under. Replies with the same one share the pointer.
type Setup struct {
	Version  string
	Flags    []string
	Context  *int64
	GPUShare *float64
}

func (r Reply) depth() int64 { return r.PromptTokens + r.Tokens/2 }

type habit struct {
	streams int64
	depth   int
}

// Usual is a model's usual speed for each number of streams and each doubling of depth:
// the median reply's, under the set-up that did best. It sorts the replies.
func Usual(replies []Reply) []sample.BaselinePoint {
	slices.SortFunc(replies, func(a, b Reply) int { return a.Started.Compare(b.Started) })
	habits := map[habit][]Reply{}
	var running []Reply
	for i, r := range replies {
		running = slices.DeleteFunc(running, func(other Reply) bool { return !other.Ended.After(r.Started) })
		streams, steady := company(r, running, replies[i+1:])
		running = append(running, r)
		if steady && r.Tokens >= leastReplyTokens && r.TokS > 0 {
			key := habit{streams, bits.Len64(uint64(r.depth() / shallow))}
			habits[key] = append(habits[key], r)
		}
	}
	var points []sample.BaselinePoint
	for key, alike := range habits {
		point, found := usualOf(alike)
		if found {
			point.Concurrency = key.streams
			points = append(points, point)
		}
	}
	slices.SortFunc(points, func(a, b sample.BaselinePoint) int {
		return cmp.Or(cmp.Compare(a.Concurrency, b.Concurrency), cmp.Compare(a.Depth, b.Depth))
	})
	return points
}

// company is how many streams ran while a reply was generated. It is steady if that number
// held for most of the time, and others' prompts took little of it.
func company(r Reply, earlier, later []Reply) (streams int64, steady bool) {
	span := r.Ended.Sub(r.FirstToken).Seconds()
	if span <= 0 {
		return 0, false
	}
	overlap := func(from, to time.Time) float64 {
		begin := max(0, from.Sub(r.FirstToken).Seconds())
		end := min(span, to.Sub(r.FirstToken).Seconds())
		return max(0, end-begin) / span
	}
	beside, _ := slices.BinarySearchFunc(later, r.Ended, func(other Reply, t time.Time) int { return other.Started.Compare(t) })
	mean, prompts := 1.0, 0.0
	for _, others := range [][]Reply{earlier, later[:beside]} {
		for _, other := range others {
			mean += overlap(other.FirstToken, other.Ended)
			prompts += overlap(other.Started, other.FirstToken)
		}
	}
	return int64(math.Round(mean)), math.Abs(mean-math.Round(mean)) <= 0.25 && prompts <= 0.1
}

func usualOf(replies []Reply) (best sample.BaselinePoint, found bool) {
	bySetup := map[*Setup][]Reply{}
	for _, r := range replies {
		bySetup[r.Setup] = append(bySetup[r.Setup], r)
	}
	for setup, same := range bySetup {
		slices.SortFunc(same, func(a, b Reply) int { return cmp.Compare(a.TokS, b.TokS) })
		median := same[len(same)/2]
		if len(same) < leastReplies || median.TokS <= best.StreamTokS {
			continue
		}
		found = true
		best = sample.BaselinePoint{
			Replies: int64(len(same)), Depth: median.depth(), StreamTokS: median.TokS,
			Version: setup.Version, Flags: setup.Flags, Context: setup.Context, GPUShare: setup.GPUShare,
		}
	}
	for _, r := range replies {
		if r.TokS >= stillUsual*best.StreamTokS && r.Ended.After(best.Until) {
			best.Until = r.Ended
		}
	}
	return best, found
}
