package compare

import (
	"math"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
)

// Overall is how a subject's speeds moved over all its steps. A loss that each
// step is too short to show alone can be clear in all of them together.
type Overall struct {
	record.Subject
	// Changes are between geometric means, in which each step weighs as its number of batches.
	Changes record.List[Change] `json:"changes"`
}

// overall pools one subject's steps. It has no changes where fewer than two of them compare.
func (j *judge) overall(who record.Subject, steps []matched) Overall {
	overall := Overall{Subject: who}
	for _, f := range speeds {
		c, ok := j.pooledChange(f, steps)
		if ok {
			j.holdToLimit(&c)
			overall.Changes = append(overall.Changes, c)
		}
	}
	return overall
}

func (j *judge) pooledChange(f figure, steps []matched) (Change, bool) {
	var before, after []measurement
	var weights []float64
	var crowded, total float64
	for _, m := range steps {
		was, now := m.before.measure(f), m.after.measure(f)
		sameLoad := sameSize(m.before.step, m.after.step) && m.after.step.Name != summary.Cold
		if !sameLoad || !was.poolable() || !now.poolable() {
			continue
		}
		weight := float64(min(was.batches, now.batches))
		before, after, weights = append(before, was), append(after, now), append(weights, weight)
		crowded += weight * crowding(m.before, m.after)
		total += weight
	}
	if len(weights) < 2 {
		return Change{}, false
	}
	for i := range weights {
		weights[i] /= total
	}
	return change(f, pool(before, weights), pool(after, weights), crowded/total, j.overallChance)
}

func (m measurement) poolable() bool { return maybe.Value(m.value) > 0 && m.spread.Known() }

// pool is the geometric mean of one run's measurements, with weights that add up to 1.
func pool(parts []measurement, weights []float64) measurement {
	all := measurement{spread: summary.Spread{Samples: 1}}
	var logValue, samplingVariance, launchVariance float64
	for i, part := range parts {
		weight, spread := weights[i], part.spread
		logValue += weight * math.Log(*part.value)
		// More steps lower the sampling error. They do not lower the error of the launch, which they share.
		samplingVariance += weight * weight * spread.SamplingError * spread.SamplingError
		launchVariance += weight * spread.Error * spread.Error
		all.spread.Samples += part.batches - 1
		all.scatter = max(all.scatter, part.scatter)
		all.period = all.period.including(part.period)
	}
	all.value = new(math.Exp(logValue))
	all.spread.SamplingError, all.spread.Error = math.Sqrt(samplingVariance), math.Sqrt(launchVariance)
	// Where every step borrows its spread, it is still known from two samples at least.
	all.spread.Samples = max(2, all.spread.Samples)
	return all
}
