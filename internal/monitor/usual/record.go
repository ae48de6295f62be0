// Package usual learns from finished requests how fast each model usually generates, by depth and
// by the number of streams, and what share of its ceiling that is. It does no I/O.
package usual

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/sample"
)

// KeepFor is how long a reply counts toward the usual speed.
const KeepFor = 14 * 24 * time.Hour

const (
	// The median of fewer replies says little.
	leastReplies = 3
	// These bound a record's size, however busy a server is and however often its flags change.
	keptReplies, keptGroups = 32, 512
	// A reply at this share of the usual speed was still usual.
	stillUsual = 0.85
	// Depths count as alike within each doubling from here on.
	shallow = 256
)

// Subject is one model on one server.
type Subject struct {
	ServerID string `json:"server_id"`
	Model    string `json:"model"`
}

// Setup is what a model ran under.
type Setup struct {
	Version  string   `json:"version,omitempty"`
	Flags    []string `json:"flags,omitempty"`
	Context  *int64   `json:"context,omitempty"`
	GPUShare *float64 `json:"gpu_share,omitempty"`
}

// Reply is a finished request that is a fair measure of speed.
type Reply struct {
	Ended time.Time `json:"ended"`
	// Depth is the tokens that it held halfway through.
	Depth int64   `json:"depth"`
	TokS  float64 `json:"tok_s"`
	// Reach is set where its ceiling was known.
	Reach *ceiling.Reach `json:"reach,omitempty"`
}

// Group is the replies with the same set-up, number of streams and range of depths, oldest first.
type Group struct {
	Subject Subject `json:"subject"`
	Setup   Setup   `json:"setup"`
	Streams int64   `json:"streams"`
	// Doublings is how many times shallow doubles to reach their depths.
	Doublings int     `json:"doublings"`
	Replies   []Reply `json:"replies"`
}

// Record is what was learnt. Its zero value is empty.
type Record struct {
	// Groups has the one that was added to last at its end.
	Groups []Group `json:"groups,omitempty"`
}

func doublings(depth int64) int { return bits.Len64(uint64(max(0, depth) / shallow)) }

func (g *Group) like(other *Group) bool {
	return g.Subject == other.Subject && g.Streams == other.Streams && g.Doublings == other.Doublings && g.Setup.same(other.Setup)
}

func (s Setup) same(other Setup) bool {
	gone, added := monitor.FlagChanges(s.Flags, other.Flags)
	return s.Version == other.Version && len(gone)+len(added) == 0 &&
		maybe.Value(s.Context) == maybe.Value(other.Context) && maybe.Value(s.GPUShare) == maybe.Value(other.GPUShare)
}

// Merge adds another record's replies. One that both hold counts once.
func (r *Record) Merge(other Record) {
	for _, g := range other.Groups {
		r.add(g)
	}
}

func (r *Record) add(g Group) {
	replies := slices.Clone(g.Replies)
	i := slices.IndexFunc(r.Groups, func(known Group) bool { return known.like(&g) })
	if i >= 0 {
		replies = append(replies, r.Groups[i].Replies...)
		r.Groups = slices.Delete(r.Groups, i, i+1)
	}
	slices.SortFunc(replies, func(a, b Reply) int { return cmp.Or(a.Ended.Compare(b.Ended), cmp.Compare(a.TokS, b.TokS)) })
	replies = slices.CompactFunc(replies, func(a, b Reply) bool { return a.Ended.Equal(b.Ended) && a.TokS == b.TokS })
	g.Replies = thinned(replies)
	r.Groups = append(r.Groups, g)
	if len(r.Groups) > keptGroups {
		r.Groups = slices.Delete(r.Groups, 0, 1)
	}
}

// thinned drops replies from where they lie closest in time, so that one busy hour does not outvote
// the days before it. The last reply before the steepest fall in speed stays, as it dates that fall.
func thinned(replies []Reply) []Reply {
	for len(replies) > keptReplies {
		lastFast := beforeSteepestFall(replies)
		gap := func(i int) time.Duration { return replies[i+1].Ended.Sub(replies[i-1].Ended) }
		closest := -1
		for i := 1; i < len(replies)-1; i++ {
			closer := closest < 0 || gap(i) < gap(closest)
			if closer && i != lastFast {
				closest = i
			}
		}
		replies = slices.Delete(replies, closest, closest+1)
	}
	return replies
}

// beforeSteepestFall is the index of the reply that is fastest compared with all later ones.
func beforeSteepestFall(replies []Reply) int {
	var index int
	var fastestLater, steepest float64
	for i, reply := range slices.Backward(replies) {
		if fastestLater > 0 && reply.TokS/fastestLater > steepest {
			index, steepest = i, reply.TokS/fastestLater
		}
		fastestLater = max(fastestLater, reply.TokS)
	}
	return index
}

// recent are the replies that still count at that time, slowest first.
func (g *Group) recent(now time.Time) []Reply {
	replies := slices.DeleteFunc(slices.Clone(g.Replies), func(r Reply) bool { return now.Sub(r.Ended) > KeepFor })
	slices.SortFunc(replies, func(a, b Reply) int { return cmp.Compare(a.TokS, b.TokS) })
	return replies
}

// Points is a model's usual speed for each number of streams and each doubling
// of depth: the median reply's, under the set-up that did best.
func (r *Record) Points(who Subject, now time.Time) []sample.BaselinePoint {
	type load struct {
		streams   int64
		doublings int
	}
	alike := map[load][]*Group{}
	for i := range r.Groups {
		g := &r.Groups[i]
		if g.Subject == who {
			key := load{g.Streams, g.Doublings}
			alike[key] = append(alike[key], g)
		}
	}
	var points []sample.BaselinePoint
	for _, groups := range alike {
		point := bestOf(groups, now)
		if point.StreamTokS > 0 {
			points = append(points, point)
		}
	}
	slices.SortFunc(points, func(a, b sample.BaselinePoint) int {
		return cmp.Or(cmp.Compare(a.Concurrency, b.Concurrency), cmp.Compare(a.Depth, b.Depth))
	})
	return points
}

// bestOf is zero where no group has enough replies.
func bestOf(groups []*Group, now time.Time) sample.BaselinePoint {
	var best sample.BaselinePoint
	for _, g := range groups {
		replies := g.recent(now)
		if len(replies) < leastReplies {
			continue
		}
		median := replies[len(replies)/2]
		if median.TokS > best.StreamTokS {
			best = sample.BaselinePoint{
				Replies: int64(len(replies)), Concurrency: g.Streams, Depth: median.Depth, StreamTokS: median.TokS,
				Version: g.Setup.Version, Flags: g.Setup.Flags, Context: g.Setup.Context, GPUShare: g.Setup.GPUShare,
			}
		}
	}
	for _, g := range groups {
		for _, reply := range g.Replies {
			if reply.TokS >= stillUsual*best.StreamTokS && reply.Ended.After(best.Until) {
				best.Until = reply.Ended
			}
		}
	}
	return best
}

// Reached is the share of its ceiling that each model has reached with one stream, in each place
// that it ran in: the median reply's, at the shallowest depth.
func (r *Record) Reached(now time.Time) []ceiling.Reach {
	type run struct {
		who   Subject
		inRAM bool
	}
	type result struct {
		ceiling.Reach
		doublings int
		last      time.Time
	}
	results := map[run]result{}
	for _, g := range r.Groups {
		replies := slices.DeleteFunc(g.recent(now), func(r Reply) bool { return r.Reach == nil })
		if g.Streams != 1 || len(replies) == 0 {
			continue
		}
		median := *replies[len(replies)/2].Reach
		key := run{g.Subject, median.ReadsRAM}
		known, found := results[key]
		last := g.Replies[len(g.Replies)-1].Ended
		newerSetup := g.Doublings == known.doublings && last.After(known.last)
		if !found || g.Doublings < known.doublings || newerSetup {
			results[key] = result{median, g.Doublings, last}
		}
	}
	var reached []ceiling.Reach
	for _, result := range results {
		reached = append(reached, result.Reach)
	}
	slices.SortFunc(reached, func(a, b ceiling.Reach) int {
		return cmp.Or(cmp.Compare(a.StepBytes, b.StepBytes), cmp.Compare(a.Share, b.Share))
	})
	return reached
}
