package compare

import (
	"math"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
)

const (
	// falseAlarm is the chance that any figure of two runs of the same thing falls by more than its noise.
	falseAlarm = 0.033
	// mostChance keeps one figure's noise at least as wide as its 95% interval.
	mostChance = 0.025

	// A machine is full when this share of its cores is at work.
	fullMachine = 0.85
	// onCPU is the least use, in percent of one core, of a server whose speed depends on its share of the CPU.
	onCPU = 30
)

// side is a step of one of the two runs.
type side struct {
	step record.Step
	run  *record.Run
}

// spread is that of a step's figure. A step that is too short to show one, as the last of
// a quick sweep can be, is taken to vary as much as the subject's longest step does.
func (s side) spread(f figure) summary.Spread {
	own := summary.BatchesOf(s.step).Spread(f.value)
	if own.Known() {
		return own
	}
	var longest summary.Spread
	for _, step := range s.run.StepsOf(s.step.Subject) {
		other := summary.BatchesOf(step).Spread(f.value)
		if other.Samples > longest.Samples {
			longest = other
		}
	}
	return asOneSample(longest)
}

// asOneSample is the spread of a single batch, where that of many batches' mean is given.
func asOneSample(s summary.Spread) summary.Spread {
	s.Error = max(s.Error, s.Deviation)
	return s
}

// noise is how far a figure can rise, or else fall, by chance, in percent. It is Student's interval
// for the logarithm of the two figures' ratio, so that no noise excuses a fall to nothing. The more
// figures are compared, the likelier one strays, so the interval widens with their number.
func noise(a, b summary.Spread, rose bool, compared int) *float64 {
	switch {
	case !a.Known() && !b.Known():
		return nil
	case !a.Known():
		a = asOneSample(b)
	case !b.Known():
		b = asOneSample(a)
	}
	va, vb := a.Error*a.Error, b.Error*b.Error
	if va+vb < 1e-24 { // what rounding leaves of equal values
		return new(0.0)
	}
	freedom := 2 * (min(a.Samples, b.Samples) - 1)
	chance := min(mostChance, falseAlarm/float64(max(1, compared)))
	reach := summary.StudentT(freedom, chance) * math.Sqrt(va+vb)
	if !rose {
		reach = -reach
	}
	return summary.Ratio(100*math.Abs(math.Expm1(reach)), 1)
}

// crowding is the change, in percent, that other programs alone could have made between two
// steps. On a full machine, what they take more of the CPU is what a server on it gets less.
func crowding(before, after side) float64 {
	a, b := before.step.Summary, after.step.Summary
	known := a.OtherCPUPercent != nil && b.OtherCPUPercent != nil && a.CPUPercent != nil && b.CPUPercent != nil
	if !known {
		return 0
	}
	server := max(*a.CPUPercent, *b.CPUPercent)
	full := before.full() || after.full()
	if server < onCPU || !full {
		return 0
	}
	return min(100, 100*math.Abs(*a.OtherCPUPercent-*b.OtherCPUPercent)/server)
}

// full needs a step whose own and other CPU use are known.
func (s side) full() bool {
	setup := s.run.Setup(s.step.Subject)
	if setup == nil || setup.Hardware == nil {
		return false
	}
	used := *s.step.Summary.CPUPercent + *s.step.Summary.OtherCPUPercent
	return used >= fullMachine*100*float64(setup.Hardware.Cores)
}
