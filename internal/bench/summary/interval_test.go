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

// Three values that deviate by 10% give one more value the factor e^(t(2) × 0.1) = 1.538.
func TestAStepOfOneRequestEachGetsARoughInterval(t *testing.T) {
	for name, steps := range map[string][]record.Step{
		"from a longer step": {stepAt(1, 90, 100, 110), stepAt(2, 50, 50)},
		"from its own users": {stepAt(3, 45, 50, 55)},
	} {
		steps = WithRoughIntervals(steps)
		got := steps[len(steps)-1].Summary
		if !got.RoughIntervals || math.Abs(got.DecodeTokS.MeanInterval.High-76.9) > 0.05 {
			t.Errorf("%s: %+v", name, got.DecodeTokS.MeanInterval)
		}
	}
	for _, step := range []record.Step{stepAt(1, 50), stepAt(1, 90, 100, 110)} {
		if WithRoughIntervals([]record.Step{step})[0].Summary.RoughIntervals {
			t.Errorf("%d requests of one user have a rough interval", len(step.Requests))
		}
	}
}

// 20, 100 and 180 deviate by 80%: e^(4.303 × 0.8 / √3) = 7.30.
func TestAWideIntervalStaysAboveZero(t *testing.T) {
	got := stepAt(1, 20, 100, 180).Summary.DecodeTokS.MeanInterval
	if math.Abs(got.Low-13.7) > 0.05 || math.Abs(got.High-730) > 0.5 {
		t.Errorf("got %+v", got)
	}
}
