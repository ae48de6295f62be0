package deaths

import (
	"slices"
	"time"
)

// Mark is what tells one event from another. What is not known is zero.
type Mark struct {
	ID string
	// Class must be equal: the host, and the kind of event. All deaths are of one kind.
	Class         string
	Server, Model string
	PID           int
	// It happened between From and To.
	From, To time.Time
	// Traced is set for a death that was found afterwards. Its time can be that of the exit, some seconds after the kill.
	Traced bool
}

// Pair finds, for each of more, the index in known of the same event, or -1. Two llmtops see
// different sources, so their ids can differ. Known is ordered by To.
func Pair(known, more []Mark) []int {
	byID := make(map[string]int, len(known))
	for i, m := range known {
		byID[m.ID] = i
	}
	delete(byID, "")
	pairs := make([]int, len(more))
	// In a restart loop several kills fit one window, so each known mark is paired at most once.
	taken := map[int]bool{}
	for i, m := range more {
		j, ok := byID[m.ID]
		if !ok {
			j = -1
		}
		pairs[i] = j
		taken[j] = true
	}
	// Those with a time choose first, since one with a long span fits many.
	for _, vague := range []bool{false, true} {
		for i, m := range more {
			if pairs[i] < 0 && m.vague() == vague {
				pairs[i] = nearest(known, m, taken)
				taken[pairs[i]] = true
			}
		}
	}
	return pairs
}

func nearest(known []Mark, m Mark, taken map[int]bool) int {
	first, _ := slices.BinarySearchFunc(known, m.From.Add(-clockDrift), func(k Mark, t time.Time) int { return k.To.Compare(t) })
	best := -1
	for i := first; i < len(known); i++ {
		if taken[i] || !Same(known[i], m) {
			continue
		}
		if best < 0 || known[i].To.Sub(m.To).Abs() < known[best].To.Sub(m.To).Abs() {
			best = i
		}
	}
	return best
}

// Same reports whether two marks with different ids can be of one event. A source that came
// late need not know the server, the model or the moment.
func Same(a, b Mark) bool {
	agree := func(x, y string) bool { return x == "" || y == "" || x == y }
	apart := span{a.From, a.To}.gap(span{b.From, b.To})
	switch {
	case a.Class != b.Class:
		return false
	case a.PID != 0 && b.PID != 0:
		return a.PID == b.PID && apart <= clockDrift
	case !agree(a.Server, b.Server), !agree(a.Model, b.Model):
		return false
	case a.Traced || b.Traced:
		return apart <= exitDelay
	}
	return apart <= sameMoment
}

func (m Mark) vague() bool { return span{m.From, m.To}.vague() }
