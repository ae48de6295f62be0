package compare

import (
	"math"
	"slices"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

// The figures that are compared, by their names in a step's summary.
const (
	Decode     = "decode_tok_s"
	Throughput = "throughput_tok_s"
	Prompt     = "prompt_tok_s"
	TTFT       = "ttft_ms"
)

// Change is how one figure's mean moved.
type Change struct {
	Figure string  `json:"figure"`
	Before float64 `json:"before"`
	// After is nil where no request succeeded, which is a loss of 100%.
	After   *float64 `json:"after"`
	Percent float64  `json:"change_percent"`
	// The intervals are nil for a step that is too short to show a spread.
	BeforeInterval *record.Interval `json:"before_interval"`
	AfterInterval  *record.Interval `json:"after_interval"`
	// NoisePercent is how far the mean could move in this direction by chance. It and
	// ExceedsNoise are nil where neither run shows a spread.
	NoisePercent *float64 `json:"noise_percent"`
	ExceedsNoise *bool    `json:"exceeds_noise"`
	// DriftPercent is what NoisePercent allows for a drift that the runs are too short to show.
	DriftPercent float64 `json:"drift_percent"`
	Worse        bool    `json:"worse"`
	Regression   bool    `json:"regression"`
	// Unsettled is set for a loss that is past the limit and within the noise.
	Unsettled bool `json:"unsettled"`
}

// Shown reports whether the change is past the noise, or every request failed.
func (c Change) Shown() bool { return c.After == nil || maybe.Value(c.ExceedsNoise) }

type figure struct {
	name  string
	value func(record.Summary) *float64
}

var (
	decode     = figure{Decode, func(s record.Summary) *float64 { return s.DecodeTokS.Mean }}
	throughput = figure{Throughput, func(s record.Summary) *float64 { return s.ThroughputTokS }}
	prompt     = figure{Prompt, func(s record.Summary) *float64 { return s.PromptTokS.Mean }}
	ttft       = figure{TTFT, func(s record.Summary) *float64 { return s.TTFTMs.Mean }}

	figures = []figure{decode, throughput, prompt, ttft}
	// speeds are the figures that vary by themselves. The other two follow from them.
	speeds = []figure{decode, prompt}
)

// gates reports whether a loss in this figure can fail a run.
func (f figure) gates(step record.Step) bool {
	if f.name == Throughput {
		// At a set rate it follows the arrivals, and from cold the disk.
		return step.Rate == 0 && step.Name != summary.Cold
	}
	return f.name != TTFT
}

// judge compares the steps of two runs.
type judge struct {
	base, run record.Run
	maxDrop   *float64
	// stepChance and overallChance are those of a false alarm in one figure. The more figures are compared, the smaller they are.
	stepChance, overallChance float64
	// longest has the batches of each subject's longest step, once they were needed.
	longest map[subjectIn]summary.Batches
}

type subjectIn struct {
	run     *record.Run
	subject record.Subject
}

func newJudge(base, run record.Run, maxDrop *float64) *judge {
	compared := 0
	for _, step := range run.Steps {
		for _, f := range speeds {
			if f.value(step.Summary) != nil {
				compared++
			}
		}
	}
	return &judge{
		base: base, run: run, maxDrop: maxDrop, longest: map[subjectIn]summary.Batches{},
		stepChance:    chanceEach(compared),
		overallChance: chanceEach(len(speeds) * len(subjectsOf(run))),
	}
}

// matched is the baseline's step, and the one of the later run that asked the same.
type matched struct{ before, after side }

func (j *judge) match(old, fresh record.Step) matched {
	return matched{j.side(old, &j.base), j.side(fresh, &j.run)}
}

func (j *judge) side(step record.Step, run *record.Run) side {
	key := subjectIn{run, step.Subject}
	longest, known := j.longest[key]
	if !known {
		longest = summary.Borrowed(run.StepsOf(step.Subject))
		j.longest[key] = longest
	}
	return side{step, run, summary.BatchesOf(step), longest}
}

func (j *judge) pair(m matched) Pair {
	old, fresh := m.before.step, m.after.step
	otherTraffic := func(n sample.Note) bool { return n.Code == record.NoteOtherTraffic }
	p := Pair{
		Load: LoadOf(fresh), Baseline: LoadOf(old), SameSize: sameSize(old, fresh),
		FailedBefore: old.Summary.Failed, FailedAfter: fresh.Summary.Failed,
		OtherCPUBefore: old.Summary.OtherCPUPercent, OtherCPUAfter: fresh.Summary.OtherCPUPercent,
		Disturbed:       slices.ContainsFunc(slices.Concat(old.Notes, fresh.Notes), otherTraffic),
		CrowdingPercent: crowding(m.before, m.after),
	}
	allFailed := fresh.Summary.Failed == fresh.Summary.Requests
	for _, f := range figures {
		c, ok := change(f, m.before.measureAlone(f), m.after.measureAlone(f), p.CrowdingPercent, j.stepChance)
		// A step in which every request failed is one loss, and not one for each figure.
		toldAsLost := allFailed && f.name == Decode
		if !ok || c.After == nil && !toldAsLost {
			continue
		}
		if p.SameSize && f.gates(fresh) {
			j.holdToLimit(&c)
		}
		p.Changes = append(p.Changes, c)
	}
	return p
}

// change reports false where the figure cannot be compared. crowded is in percent, and is added to the noise.
func change(f figure, before, after measurement, crowded, chance float64) (Change, bool) {
	if maybe.Value(before.value) <= 0 {
		return Change{}, false
	}
	c := Change{Figure: f.name, Before: *before.value, After: after.value}
	if after.value == nil {
		c.Percent, c.Worse = -100, true
		return c, true
	}
	ratio := *after.value / *before.value
	// Rounded, so that 100 to 95 is a loss of 5% and no more.
	c.Percent = math.Round((ratio-1)*1e8) / 1e6
	if math.IsInf(c.Percent, 0) {
		return c, false
	}
	rose := c.Percent > 0
	c.Worse = c.Percent != 0 && rose == (f.name == TTFT)
	c.BeforeInterval, c.AfterInterval = before.spread.Around(before.value), after.spread.Around(after.value)

	drifted := drift(before, after)
	c.DriftPercent = 100 * drifted
	reach, known := noise(before.spread, after.spread, drifted, chance)
	if !known && crowded == 0 {
		return c, true
	}
	percent := min(100, crowded-100*math.Expm1(-reach))
	if rose {
		percent = min(math.MaxFloat64, crowded+100*math.Expm1(reach))
	}
	c.NoisePercent, c.ExceedsNoise = &percent, new(math.Abs(c.Percent) > percent)
	return c, true
}

// holdToLimit marks a loss past the limit as a regression, or as unsettled where the noise could explain it.
func (j *judge) holdToLimit(c *Change) {
	if j.maxDrop == nil || -c.Percent <= *j.maxDrop {
		return
	}
	if c.ExceedsNoise == nil {
		// A short prompt is over in milliseconds, so one sample of its speed says little.
		c.Regression = c.Figure != Prompt
	} else {
		c.Regression = *c.ExceedsNoise
	}
	c.Unsettled = !c.Regression
}
