package compare

import (
	"math"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
)

const (
	// falseAlarm is divided among the steps' figures, and again among the overall ones. Those
	// mostly stray together, so two runs of the same thing raise a false alarm about this often.
	falseAlarm = 0.033
	// mostChance keeps one figure's noise at least as wide as its 95% interval.
	mostChance = 0.025

	// A machine is taken to drift, within summary.DriftTime, by driftPerScatter
	// times as much as its requests scatter, and by mostDrift at most.
	driftPerScatter = 4
	mostDrift       = 0.11

	// A machine is full when this share of its cores is at work.
	fullMachine = 0.85
	// onCPU is the least use, in percent of one core, of a server whose speed depends on its share of the CPU.
	onCPU = 30
)

// side is a step of one of the two runs.
type side struct {
	step    record.Step
	run     *record.Run
	batches summary.Batches
	// longest are the batches of its subject's longest step.
	longest summary.Batches
}

// measurement is one run's value of a figure, in one step or over several.
type measurement struct {
	// value is nil where no request gave one.
	value  *float64
	spread summary.Spread
	// batches counts the samples behind the value. It is 1 where the spread is borrowed.
	batches int
	// scatter is the largest deviation of one batch that the subject shows.
	scatter float64
	period  period
}

// measure reads a figure. A step that is too short to show a spread, as the last of
// a quick sweep can be, is taken to vary as much as the subject's longest step does.
func (s side) measure(f figure) measurement {
	own, longest := s.batches.Spread(f.value), s.longest.Spread(f.value)
	m := measurement{value: f.value(s.step.Summary), spread: own, batches: own.Samples, period: periodOf(s.step)}
	if !own.Known() {
		m.spread, m.batches = longest.OfOne(), 1
	}
	// A batch of several users scatters less than one request does, on a machine that drifts as much.
	m.scatter = max(own.Deviation, longest.Deviation)
	return m
}

// measureAlone is measure for a step that is judged by itself, and not pooled with the others.
func (s side) measureAlone(f figure) measurement {
	m := s.measure(f)
	m.spread = m.spread.Beside(s.longest.Spread(f.value))
	return m
}

// period is when some requests ran. It is zero for requests without times.
type period struct{ from, to time.Time }

func periodOf(step record.Step) period {
	if len(step.Requests) == 0 || step.Requests[0].Started.IsZero() {
		return period{}
	}
	last := step.Requests[len(step.Requests)-1]
	took := time.Duration(maybe.Value(last.TotalMs) * float64(time.Millisecond))
	return period{step.Requests[0].Started, last.Started.Add(took)}
}

func (p period) length() time.Duration { return max(0, p.to.Sub(p.from)) }

func (p period) middle() time.Time { return p.from.Add(p.length() / 2) }

// including is the shortest period that holds both.
func (p period) including(other period) period {
	if p.from.IsZero() || other.from.Before(p.from) {
		p.from = other.from
	}
	if other.to.After(p.to) {
		p.to = other.to
	}
	return p
}

// drift is how far, as a fraction, the machine's own speed may differ between two measurements.
// It is less for two that are close in time, and for long ones, which average over rises and falls.
func drift(before, after measurement) float64 {
	apart := after.period.middle().Sub(before.period.middle()).Abs()
	shorter := min(before.period.length(), after.period.length())
	reached := apart.Seconds() / summary.DriftTime.Seconds()
	notAveraged := max(0, 1-shorter.Seconds()/(2*summary.DriftTime.Seconds()))
	whole := min(mostDrift, driftPerScatter*max(before.scatter, after.scatter))
	return whole * min(reached, notAveraged)
}

// noise is how far the logarithm of two figures' ratio can be from zero by chance, in one direction and with
// the given chance. It reports false where neither shows a spread.
//
// Two runs of the same thing differ by more than their sampling errors. The allowance for drift and
// the error that a whole launch shares are two estimates of that excess, so the larger counts, and not their sum.
func noise(a, b summary.Spread, drift, chance float64) (reach float64, known bool) {
	switch {
	case !a.Known() && !b.Known():
		return 0, false
	case !a.Known():
		a = b.OfOne()
	case !b.Known():
		b = a.OfOne()
	}
	launchError := math.Hypot(a.Error, b.Error)
	if launchError < 1e-12 { // what rounding leaves of equal values
		return 0, true
	}
	t := summary.StudentT(2*(min(a.Samples, b.Samples)-1), chance)
	samplingError := math.Hypot(a.SamplingError, b.SamplingError)
	return max(t*launchError, math.Hypot(t*samplingError, drift)), true
}

// chanceEach is the chance of a false alarm in one of so many figures.
func chanceEach(figures int) float64 {
	return min(mostChance, falseAlarm/float64(max(1, figures)))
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
	if before.starved() || after.starved() {
		// The server got only what was left over, so its own use says how much that was.
		lost := server - min(*a.CPUPercent, *b.CPUPercent)
		return maybe.Value(summary.Ratio(100*lost, server))
	}
	if server < onCPU || !full {
		return 0
	}
	return min(100, 100*math.Abs(*a.OtherCPUPercent-*b.OtherCPUPercent)/server)
}

// full and starved need a step whose own and other CPU use are known.
func (s side) full() bool {
	return s.fills(*s.step.Summary.CPUPercent + *s.step.Summary.OtherCPUPercent)
}

// starved reports whether other programs alone filled the machine.
func (s side) starved() bool { return s.fills(*s.step.Summary.OtherCPUPercent) }

func (s side) fills(used float64) bool {
	setup := s.run.Setup(s.step.Subject)
	if setup == nil || setup.Hardware == nil {
		return false
	}
	return used >= fullMachine*100*float64(setup.Hardware.Cores)
}
