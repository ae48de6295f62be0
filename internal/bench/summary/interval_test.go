package summary

import (
	"math"
	"testing"

	"llmtop/internal/bench/record"
)

func stepAt(users int64, speeds ...float64) record.Step {
	step := record.Step{Concurrency: users}
	for _, speed := range speeds {
		step.Requests = append(step.Requests, record.Request{DecodeTokS: &speed})
	}
	step.Summary = Of(step)
	return step
}

// Three values that deviate by 10% give one more value the margin t(2) × 10% = 43%.
func TestAStepOfOneRequestEachGetsARoughInterval(t *testing.T) {
	for name, steps := range map[string][]record.Step{
		"from a longer step": {stepAt(1, 90, 100, 110), stepAt(2, 50, 50)},
		"from its own users": {stepAt(3, 45, 50, 55)},
	} {
		steps = WithRoughIntervals(steps)
		got := steps[len(steps)-1].Summary
		if !got.RoughIntervals || math.Abs(got.DecodeTokS.MeanInterval.High-71.5) > 0.05 {
			t.Errorf("%s: %+v", name, got.DecodeTokS.MeanInterval)
		}
	}
	for _, step := range []record.Step{stepAt(1, 50), stepAt(1, 90, 100, 110)} {
		if WithRoughIntervals([]record.Step{step})[0].Summary.RoughIntervals {
			t.Errorf("%d requests of one user have a rough interval", len(step.Requests))
		}
	}
}
