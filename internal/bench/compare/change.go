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
	// NoisePercent is how far the two means could be apart by chance. It and
	// ExceedsNoise are nil where neither run shows a spread.
	NoisePercent *float64 `json:"noise_percent"`
	ExceedsNoise *bool    `json:"exceeds_noise"`
	// DriftPercent is what NoisePercent allows for a drift that the runs are too short to show.
	DriftPercent float64 `json:"drift_percent"`
	Worse        bool    `json:"worse"`
	Regression   bool    `json:"regression"`
}

// Shown reports whether the change is past the noise, or every request failed.
func (c Change) Shown() bool { return c.After == nil || maybe.Value(c.ExceedsNoise) }

type figure struct {
	name  string
	value func(record.Summary) *float64
}

var figures = []figure{
	{Decode, func(s record.Summary) *float64 { return s.DecodeTokS.Mean }},
	{Throughput, func(s record.Summary) *float64 { return s.ThroughputTokS }},
	{Prompt, func(s record.Summary) *float64 { return s.PromptTokS.Mean }},
	{TTFT, func(s record.Summary) *float64 { return s.TTFTMs.Mean }},
}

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
	// gating counts the figures that could fail the run.
	gating int
	// longest has the batches of each subject's longest step, once they were needed.
	longest map[subjectIn]summary.Batches
}

type subjectIn struct {
	run     *record.Run
	subject record.Subject
}

func newJudge(base, run record.Run, maxDrop *float64) *judge {
	j := &judge{base: base, run: run, maxDrop: maxDrop, longest: map[subjectIn]summary.Batches{}}
	for _, step := range run.Steps {
		for _, f := range figures {
			// Throughput is made of the two speeds, and strays only when they do.
			if f.gates(step) && f.name != Throughput && f.value(step.Summary) != nil {
				j.gating++
			}
		}
	}
	return j
}

func (j *judge) side(step record.Step, run *record.Run) side {
	key := subjectIn{run, step.Subject}
	longest, known := j.longest[key]
	if !known {
		longest = summary.Borrowed(run.StepsOf(step.Subject))
		j.longest[key] = longest
	}
	return side{step, run, longest}
}

func (j *judge) pair(old, fresh record.Step) Pair {
	otherTraffic := func(n sample.Note) bool { return n.Code == record.NoteOtherTraffic }
	p := Pair{
		Load: LoadOf(fresh), Baseline: LoadOf(old), SameSize: sameSize(old, fresh),
		FailedBefore: old.Summary.Failed, FailedAfter: fresh.Summary.Failed,
		OtherCPUBefore: old.Summary.OtherCPUPercent, OtherCPUAfter: fresh.Summary.OtherCPUPercent,
		Disturbed: slices.ContainsFunc(slices.Concat(old.Notes, fresh.Notes), otherTraffic),
	}
	before, after := j.side(old, &j.base), j.side(fresh, &j.run)
	p.CrowdingPercent = crowding(before, after)
	for _, f := range figures {
		c, ok := j.change(f, before, after, p.CrowdingPercent)
		if ok {
			c.Regression = p.SameSize && f.gates(fresh) && j.fails(c)
			p.Changes = append(p.Changes, c)
		}
	}
	return p
}

// change reports false where the figure cannot be compared.
func (j *judge) change(f figure, before, after side, crowded float64) (Change, bool) {
	was, now := f.value(before.step.Summary), f.value(after.step.Summary)
	if was == nil || *was <= 0 {
		return Change{}, false
	}
	c := Change{Figure: f.name, Before: *was, After: now}
	if now == nil {
		c.Percent, c.Worse = -100, true
		allFailed := after.step.Summary.Failed == after.step.Summary.Requests
		return c, allFailed && f.name == Decode
	}
	ratio := *now / *was
	// Rounded, so that 100 to 95 is a loss of 5% and no more.
	c.Percent = math.Round((ratio-1)*1e8) / 1e6
	if math.IsInf(c.Percent, 0) {
		return c, false
	}
	rose := c.Percent > 0
	c.Worse = c.Percent != 0 && rose == (f.name == TTFT)

	spreadBefore, spreadAfter := before.spread(f), after.spread(f)
	c.BeforeInterval, c.AfterInterval = spreadBefore.Around(was), spreadAfter.Around(now)
	drifted := drift(f, before, after)
	c.DriftPercent = 100 * drifted
	c.NoisePercent = noise(spreadBefore, spreadAfter, drifted, rose, j.gating)
	if crowded > 0 {
		c.NoisePercent = new(maybe.Value(c.NoisePercent) + crowded)
	}
	if c.NoisePercent != nil {
		c.ExceedsNoise = new(math.Abs(c.Percent) > *c.NoisePercent)
	}
	return c, true
}

// fails reports whether a loss is past both the limit and the noise.
func (j *judge) fails(c Change) bool {
	if j.maxDrop == nil || -c.Percent <= *j.maxDrop {
		return false
	}
	if c.ExceedsNoise == nil {
		// A short prompt is over in milliseconds, so one sample of its speed says little.
		return c.Figure != Prompt
	}
	return *c.ExceedsNoise
}
