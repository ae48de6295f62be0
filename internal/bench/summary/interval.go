package summary

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/aclements/go-moremath/stats"

	"llmtop/internal/bench/record"
	"llmtop/internal/maybe"
)

const (
	// mostBatches keeps batches long, so that one slow spell falls within few of them.
	mostBatches = 10
	// leastForDrift is the fewest batches in which a drift can be told from scatter.
	leastForDrift = 6

	// launchWorth is the most independent samples that one launch counts as. A machine whose
	// requests scatter also differs from one minute to the next, by more than one run can show.
	launchWorth = 3

	// DriftTime is how long a step must last to show how the machine's speed drifts.
	DriftTime = time.Minute

	// LeastForP90 is the fewest requests of which that percentile is not just the extreme.
	LeastForP90 = 10
	// LeastForP99 is the same for p99.
	LeastForP99 = 100
)

// Spread is how uncertain a figure is. The zero value is unknown.
type Spread struct {
	// Error is the standard error, as a fraction of the figure.
	Error float64
	// SamplingError is the part of Error that more requests would lower. The rest is shared by a whole launch.
	SamplingError float64
	// Deviation is the standard deviation of one batch, as a fraction of the figure.
	Deviation float64
	// Samples counts the batches that they are estimated from.
	Samples int
}

// Known reports whether there were samples enough to show a spread.
func (s Spread) Known() bool { return s.Samples > 1 }

// OfOne is the spread of a single batch, where that of many batches' mean is given.
func (s Spread) OfOne() Spread {
	s.Error, s.SamplingError = max(s.Error, s.Deviation), s.Deviation
	return s
}

// Beside is the spread of a short step, given that of a longer one of the same launch.
// A few batches can agree by chance, so it is taken to share the longer step's error.
func (s Spread) Beside(longer Spread) Spread {
	if s.Samples < leastForDrift && s.Samples < longer.Samples {
		s.Error = max(s.Error, longer.Deviation/math.Sqrt(launchWorth))
	}
	return s
}

// Around is the 95% interval of a figure with this spread; nil if either is unknown.
// It is symmetric on a log scale, as a speed or a time cannot reach zero.
func (s Spread) Around(value *float64) *record.Interval {
	if value == nil || !s.Known() {
		return nil
	}
	factor := math.Exp(s.Error * StudentT(s.Samples-1, 0.025))
	low, high := *value/factor, *value*factor
	if math.IsNaN(high) || math.IsInf(high, 0) {
		return nil
	}
	return &record.Interval{Low: low, High: high}
}

// StudentT is the value that Student's t passes with the given chance.
func StudentT(freedom int, chance float64) float64 {
	key := tailOf{freedom, chance}
	known, ok := studentTs.Load(key)
	if ok {
		return known.(float64)
	}
	t := stats.InvCDF(stats.TDist{V: float64(freedom)})(1 - chance)
	studentTs.Store(key, t)
	return t
}

type tailOf struct {
	freedom int
	chance  float64
}

// studentTs saves the search for a value, as a run asks for the same few thousands of times.
var studentTs sync.Map

// Batches are the summaries of a step's parts, each of which counts as one sample.
type Batches struct {
	parts []record.Summary
	// worth is how many independent samples they count as at most.
	worth int
}

// BatchesOf splits a step by round, as the requests of one launch are not independent. A step of one
// round is split by time, and requests that were in flight together stay together: they slow each other.
func BatchesOf(step record.Step) Batches {
	batches := Batches{worth: max(launchWorth, len(step.Rounds))}
	if len(step.Rounds) > 1 {
		for _, part := range splitRounds(step, min(len(step.Rounds), mostBatches)) {
			batches.parts = append(batches.parts, part.Summary)
		}
		return batches
	}
	good := Succeeded(step.Requests)
	users := int(max(1, step.Concurrency))
	waves := len(good) / users
	count := min(waves, mostBatches)
	for i := range count {
		from, to := waves*i/count*users, waves*(i+1)/count*users
		part := record.Step{Requests: good[from:to]}
		// The users wait side by side, so this is the batch's share of the step's time.
		waited := total(Values(part.Requests, func(r record.Request) *float64 { return r.TotalMs }))
		part.WallMs = Ratio(maybe.Value(waited), float64(users))
		batches.parts = append(batches.parts, figuresOf(part))
	}
	return batches
}

// Borrowed are the batches of the step that has the most, standing in for a step that has only one.
func Borrowed(steps []record.Step) Batches {
	var most Batches
	for _, step := range steps {
		batches := BatchesOf(step)
		if len(batches.parts) > len(most.parts) {
			most = batches
		}
	}
	most.worth = 1
	return most
}

// byUser has a batch for each request of a step in which each user sent one. They ran at the same time, so they count as one sample.
func byUser(step record.Step) Batches {
	batches := Batches{worth: 1}
	for _, request := range Succeeded(step.Requests) {
		part := figuresOf(record.Step{Requests: []record.Request{request}})
		// One user has no throughput of the step's. That is taken to vary as the replies' speed does.
		part.ThroughputTokS = part.DecodeTokS.Mean
		batches.parts = append(batches.parts, part)
	}
	return batches
}

// WithRoughIntervals returns a run's steps, with intervals also for those in which each user sent one request.
// They come from the subject's longest step, or where it has none, from how the users differed.
func WithRoughIntervals(steps []record.Step) []record.Step {
	steps = slices.Clone(steps)
	for i, step := range steps {
		oneBatch := len(BatchesOf(step).parts) == 1
		// A cold start is nothing like the requests that follow it.
		if !oneBatch || step.Name == Cold || step.Summary.DecodeTokS.MeanInterval != nil {
			continue
		}
		others := slices.DeleteFunc(slices.Clone(steps), func(other record.Step) bool { return other.Subject != step.Subject })
		batches := Borrowed(others)
		if len(batches.parts) < 2 {
			batches = byUser(step)
		}
		if len(batches.parts) >= 2 {
			steps[i].Summary = batches.fill(step.Summary)
			steps[i].Summary.RoughIntervals = true
		}
	}
	return steps
}

// Spread is that of one figure, from batch to batch.
func (b Batches) Spread(figure func(record.Summary) *float64) Spread {
	return spreadOf(Values(b.parts, figure), b.worth)
}

// spreadOf takes values in the order of their times, which count as worth independent samples at most.
// Drift is added to the error in full, as more values do not average it out.
func spreadOf(values []float64, worth int) Spread {
	mean := stats.Mean(values)
	if len(values) < 2 || mean <= 0 || math.IsInf(mean, 0) {
		return Spread{}
	}
	relative := make([]float64, len(values))
	for i, v := range values {
		relative[i] = v / mean
	}
	variance := stats.Variance(relative)
	ofMean := variance / float64(min(len(values), worth))
	if len(values) >= leastForDrift {
		ofMean += max(0, variance-scatter(relative))
	}
	return Spread{
		Error:         math.Sqrt(ofMean),
		SamplingError: math.Sqrt(variance / float64(len(values))),
		Deviation:     math.Sqrt(variance),
		Samples:       len(values),
	}
}

// scatter estimates the variance from the steps between neighbours, which a slow drift hardly changes.
func scatter(values []float64) float64 {
	var squares float64
	for i := 1; i < len(values); i++ {
		step := values[i] - values[i-1]
		squares += step * step
	}
	return squares / float64(2*(len(values)-1))
}

// WithIntervals adds to a step's summary the interval of each figure.
func WithIntervals(s record.Summary, step record.Step) record.Summary {
	return BatchesOf(step).fill(s)
}

func (b Batches) fill(s record.Summary) record.Summary {
	good := s.Requests - s.Failed
	fill := func(into *record.Stats, pick func(record.Summary) record.Stats) {
		into.MeanInterval = b.Spread(func(s record.Summary) *float64 { return pick(s).Mean }).Around(into.Mean)
		into.P50Interval = b.Spread(func(s record.Summary) *float64 { return pick(s).P50 }).Around(into.P50)
		if good >= LeastForP90 {
			into.P90Interval = b.Spread(func(s record.Summary) *float64 { return pick(s).P90 }).Around(into.P90)
		}
		if good >= LeastForP99 {
			into.P99Interval = b.Spread(func(s record.Summary) *float64 { return pick(s).P99 }).Around(into.P99)
		}
	}
	fill(&s.DecodeTokS, func(s record.Summary) record.Stats { return s.DecodeTokS })
	fill(&s.PromptTokS, func(s record.Summary) record.Stats { return s.PromptTokS })
	fill(&s.TTFTMs, func(s record.Summary) record.Stats { return s.TTFTMs })
	fill(&s.TPOTMs, func(s record.Summary) record.Stats { return s.TPOTMs })
	fill(&s.TotalMs, func(s record.Summary) record.Stats { return s.TotalMs })
	s.ThroughputInterval = b.Spread(func(s record.Summary) *float64 { return s.ThroughputTokS }).Around(s.ThroughputTokS)
	return s
}
