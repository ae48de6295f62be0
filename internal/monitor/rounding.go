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

func rounded(v *float64) *float64 {
	if v == nil {
		return nil
	}
	return ratio(*v, 1)
}

func whole(v *float64) *int64 {
	if v == nil {
		return nil
	}
	return new(int64(math.Round(*v)))
}

func milliseconds(d *time.Duration) *float64 {
	if d == nil {
		return nil
	}
	return new(float64(d.Microseconds()/100) / 10)
}
