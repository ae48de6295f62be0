package compare

import (
	"math"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/maybe"
)

const (
	// falseAlarm is the chance that any figure of two runs of the same thing falls by more than its noise.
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
	step record.Step
	run  *record.Run
	// longest are the batches of its subject's longest step.
	longest summary.Batches
}

// spread is that of a step's figure. A step that is too short to show one, as the last of
// a quick sweep can be, is taken to vary as much as the subject's longest step does.
func (s side) spread(f figure) summary.Spread {
	own := summary.BatchesOf(s.step).Spread(f.value)
	if own.Known() {
		return own
	}
	return s.longest.Spread(f.value)
}

// period is when a step's requests ran. It is zero for requests without times.
func (s side) period() (from, to time.Time) {
	requests := s.step.Requests
	if len(requests) == 0 || requests[0].Started.IsZero() {
		return from, to
	}
	last := requests[len(requests)-1]
	took := time.Duration(maybe.Value(last.TotalMs) * float64(time.Millisecond))
	return requests[0].Started, last.Started.Add(took)
}

// unseenShare is how much of a drift between two steps neither can show, from 0 to 1. Steps that follow
// each other at once leave no time for one, and a step that lasts has it in its own spread.
func unseenShare(before, after side) float64 {
	fromA, toA := before.period()
	fromB, toB := after.period()
	pause := max(0, fromB.Sub(toA), fromA.Sub(toB))
	shorter := max(0, min(toA.Sub(fromA), toB.Sub(fromB)))
	share := func(d time.Duration) float64 { return min(1, d.Seconds()/summary.DriftTime.Seconds()) }
	return share(pause) * (1 - share(shorter)*share(shorter))
}

// drift is how far, as a fraction, the machine's speed may have moved between two steps without either showing it.
func drift(f figure, before, after side) float64 {
	var scatter float64
	for _, s := range []side{before, after} {
		// Several users average the scatter out, but not the drift, so the longest step has a say too.
		scatter = max(scatter, s.spread(f).Deviation, s.longest.Spread(f.value).Deviation)
	}
	return unseenShare(before, after) * min(mostDrift, driftPerScatter*scatter)
}

// noise is how far a figure can rise, or else fall, by chance, in percent. It is Student's interval
// for the logarithm of the two figures' ratio, so that no noise excuses a fall to nothing. The more
// figures are compared, the likelier one strays, so the interval widens with their number.
func noise(a, b summary.Spread, drift float64, rose bool, compared int) *float64 {
	switch {
	case !a.Known() && !b.Known():
		return nil
	case !a.Known():
		a = b.OfOne()
	case !b.Known():
		b = a.OfOne()
	}
	va, vb := a.Error*a.Error, b.Error*b.Error
	if va+vb < 1e-24 { // what rounding leaves of equal values
		return new(0.0)
	}
	freedom := 2 * (min(a.Samples, b.Samples) - 1)
	chance := min(mostChance, falseAlarm/float64(max(1, compared)))
	reach := math.Hypot(summary.StudentT(freedom, chance)*math.Sqrt(va+vb), drift)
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
