package monitor

import (
	"math"
	"time"
)

func stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }

// ratio is nil unless it is a finite figure that is not negative.
func ratio(part, whole float64) *float64 {
	v := math.Round(part/whole*1000) / 1000
	if whole <= 0 || v < 0 || math.IsInf(v, 0) || math.IsNaN(v) {
		return nil
	}
	return &v
}

// growth is how far a counter rose; zero if it fell or either end is unknown.
func growth(before, after *float64) float64 {
	if before == nil || after == nil || !(*after > *before) {
		return 0
	}
	return min(*after-*before, 1e15)
}

func fell(before, after *float64) bool { return before != nil && after != nil && *after < *before }

func rise(before, after *int64) int64 {
	if before == nil || after == nil {
		return 0
	}
	return max(*after-*before, 0)
}
