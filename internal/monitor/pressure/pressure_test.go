package pressure

import (
	"math/rand/v2"
	"testing"
	"time"

	"llmtop/internal/sample"
)

const (
	mib   = 1 << 20
	limit = 8192 * mib
	round = 1250 * time.Millisecond
)

// firstWarning plays memory, in MiB by the second, until it is warned of or reaches the limit.
func firstWarning(memory func(seconds float64) float64) (at, left time.Duration, ok bool) {
	var trend Trend
	for ; at < 2*time.Hour && memory(at.Seconds())*mib < limit; at += round {
		used := int64(memory(at.Seconds()) * mib)
		trend.Add(at, used)
		if f, ok := trend.Forecast(limit-used, limit); ok {
			return at, f.Left, true
		}
	}
	return 0, 0, false
}

func TestGrowthIsForetold(t *testing.T) {
	for name, c := range map[string]struct {
		memory func(float64) float64
		full   float64
	}{
		"a rush":                 {func(s float64) float64 { return 2192 + 200*s }, 30},
		"a leak":                 {func(s float64) float64 { return 4592 + s }, 3600},
		"a step at each request": {func(s float64) float64 { return 2192 + 200*float64(int(s/15)) }, 450},
	} {
		at, left, ok := firstWarning(c.memory)
		if truth := c.full - at.Seconds(); !ok || truth < c.full/2 || left.Seconds() < truth/2 || left.Seconds() > truth*1.5 {
			t.Errorf("%s: warned %v at %v, with %v left of a true %.0f s", name, ok, at, left, truth)
		}
	}
}

func TestSteadyMemoryIsNotWarnedOf(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, memory := range map[string]func(float64) float64{
		"noise near the limit": func(float64) float64 { return 8000 + 40*random.Float64() },
		"one load":             func(s float64) float64 { return 100 + 3000*min(max(s-20, 0), 1) },
		"far from the limit":   func(s float64) float64 { return 100 + 5*min(s, 60) },
	} {
		if at, left, ok := firstWarning(memory); ok {
			t.Errorf("%s: warned at %v, with %v left", name, at, left)
		}
	}
}

func TestThrashing(t *testing.T) {
	for name, c := range map[string]struct {
		mapped, reread, faults int64
		want                   bool
	}{
		"weights read again":     {0, 400 * mib, 10, true},
		"weights read once":      {400 * mib, 400 * mib, 3000, false},
		"a full cache, at rest":  {0, 0, 0, false},
		"faults alone":           {0, -1, 3000, true},
		"faults of a first read": {400 * mib, -1, 3000, false},
	} {
		var thrash Thrash
		var before *sample.Usage
		for i := range int64(4) {
			now := &sample.Usage{Mapped: new(300*mib + i*c.mapped), MajorFaults: new(i * c.faults)}
			if c.reread >= 0 {
				now.Reread = new(i * c.reread)
			}
			thrash.Add(before, now, round)
			before = now
		}
		if thrash.Thrashing() != c.want {
			t.Errorf("%s: thrashing is %v", name, !c.want)
		}
	}
}
