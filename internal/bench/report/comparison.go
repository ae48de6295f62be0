package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"llmtop/internal/bench/compare"
	"llmtop/internal/bench/record"
	"llmtop/internal/maybe"
	"llmtop/internal/text/format"
)

// notableLoad is other load, in percent of one core, that a comparison names.
const notableLoad = 50

func figureName(figure string) string {
	switch figure {
	case compare.Decode:
		return "tok/s each"
	case compare.Throughput:
		return "tok/s all"
	case compare.Prompt:
		return "prompt tok/s"
	}
	return "mean first token"
}

func judgement(c compare.Change) string {
	direction := cmp.Or(when(c.Worse, worseWord), betterWord)
	switch {
	case c.After == nil:
		direction = "failed"
	case c.Percent == 0:
		direction = "same"
	case c.ExceedsNoise == nil:
		direction = "noise unknown"
	case c.Unsettled:
		direction = "unsettled"
	case !*c.ExceedsNoise:
		direction = "within noise"
	}
	if c.Regression {
		return join(", ", regressionWord, when(direction != worseWord, direction))
	}
	return direction
}

func ofComparison(c compare.Comparison) document {
	d := document{title: comparisonTitle(c), lead: []string{"llmtop comparison with the baseline " + c.Baseline}, facts: comparisonFacts(c)}
	var subjects []record.Subject
	for _, later := range c.Runs {
		var own []record.Subject
		for _, pair := range later.Steps {
			own = append(own, pair.Subject)
		}
		for _, load := range slices.Concat(later.Missing, later.Added) {
			own = append(own, load.Subject)
		}
		if len(own) > len(subjects) {
			subjects = own
		}
		n := namesOf(own)
		d.add(differences(later, n))
		d.add(changes(later, n))
	}
	plots := section{title: "Plots"}
	for _, figure := range []struct{ name, title string }{
		{compare.Decode, decodePlot.title}, {compare.Throughput, throughputPlot.title},
		{compare.Prompt, promptPlot.title}, {compare.TTFT, "Mean time to first token, ms"},
	} {
		plots.charts = append(plots.charts, sideBySide(c, namesOf(subjects), figure.name, figure.title))
	}
	d.add(plots)
	d.add(section{title: "Verdict", place: placeVerdict, text: []string{comparisonStatus(c)}})
	return d
}

func differences(later compare.Later, n names) section {
	s := section{title: "What differed in " + later.ID, place: placeSetup, table: table{keys: 2, prose: true, heads: []string{"Subject", "What", "Baseline", "This run"}}}
	for _, diff := range later.Differences {
		subject := ""
		if diff.Of != nil {
			subject = n.of(*diff.Of)
		}
		s.table.row(subject, diff.What, maybe.Or(diff.Before, format.Unknown), maybe.Or(diff.After, format.Unknown))
	}
	if len(later.Differences) == 0 {
		s.text = []string{"Nothing that was recorded."}
	}
	if len(later.Unchecked) > 0 {
		s.text = append(s.text, "These values are hidden, and only runs from one state folder show a change in them: "+strings.Join(later.Unchecked, ", ")+".")
	}
	return s
}

func changes(later compare.Later, n names) section {
	s := section{title: "What changed in " + later.ID, table: table{keys: 2, heads: []string{"Step", "Figure", "baseline", "this run", "change", "noise", "result"}}}
	about := func(l compare.Load) string { return join(", ", n.of(l.Subject), loadName(l)) }
	for _, pair := range later.Steps {
		name := about(pair.Load)
		if !pair.SameSize {
			s.list = append(s.list, name+": the baseline's step was "+loadName(pair.Baseline)+", so part of the change is from the sizes")
		}
		if pair.Disturbed {
			s.list = append(s.list, name+": other traffic touched one of the two")
		}
		if pair.CrowdingPercent >= 1 {
			s.list = append(s.list, fmt.Sprintf("%s: the machine was full, and its other load went from %s to %s, which adds %.0f%% to the noise",
				name, format.Figure(pair.OtherCPUBefore, cores), format.Figure(pair.OtherCPUAfter, cores), pair.CrowdingPercent))
		} else if max(maybe.Value(pair.OtherCPUBefore), maybe.Value(pair.OtherCPUAfter)) >= notableLoad {
			s.list = append(s.list, fmt.Sprintf("%s: other programs used %s in the baseline, and %s in this run",
				name, format.Figure(pair.OtherCPUBefore, cores), format.Figure(pair.OtherCPUAfter, cores)))
		}
		if pair.FailedBefore+pair.FailedAfter > 0 {
			s.list = append(s.list, fmt.Sprintf("%s: %s failed, against %d in the baseline", name, format.Plural(pair.FailedAfter, "request"), pair.FailedBefore))
		}
		s.table.changeRows(name, pair.Changes)
	}
	for _, overall := range later.Overall {
		s.table.changeRows(join(", ", n.of(overall.Subject), allSteps), overall.Changes)
	}
	hasNoise := func(c compare.Change) bool { return c.NoisePercent != nil }
	if slices.ContainsFunc(later.Changes(), hasNoise) {
		pooled := when(len(later.Overall) > 0, fmt.Sprintf("The rows for %s are their geometric mean.", allSteps))
		s.text = []string{join(" ", "The noise is how far chance alone could move a figure in that direction.", pooled)}
	}
	s.list = append(s.list, howToSettle(later)...)
	for _, load := range later.Missing {
		s.list = append(s.list, about(load)+": only in the baseline")
	}
	for _, load := range later.Added {
		s.list = append(s.list, about(load)+": only in this run")
	}
	return s
}

// allSteps names the rows that pool a subject's steps.
const allSteps = "all steps"

func (t *table) changeRows(name string, changes []compare.Change) {
	for i, c := range changes {
		write := format.Number
		if c.Figure == compare.TTFT {
			write = format.Latency
		}
		noise := maybe.Format(c.NoisePercent, func(p float64) string { return fmt.Sprintf("%+.1f%%", math.Copysign(p, c.Percent)) }, format.Unknown)
		if maybe.Value(c.NoisePercent) >= 1000 {
			noise = "over +1000%"
		}
		t.row(when(i == 0, name), figureName(c.Figure), write(c.Before), format.Figure(c.After, write), fmt.Sprintf("%+.1f%%", c.Percent), noise, judgement(c))
	}
}

// placedChange is a change, and the name of its step.
type placedChange struct {
	compare.Change
	step string
	who  record.Subject
}

// judgedChanges are those of the steps that have the baseline's size, and the overall ones.
func judgedChanges(later compare.Later) []placedChange {
	var all []placedChange
	for _, pair := range later.Steps {
		if !pair.SameSize {
			continue
		}
		for _, c := range pair.Changes {
			all = append(all, placedChange{c, loadName(pair.Load), pair.Subject})
		}
	}
	for _, overall := range later.Overall {
		for _, c := range overall.Changes {
			all = append(all, placedChange{c, allSteps, overall.Subject})
		}
	}
	return all
}

// howToSettle is advice for a run in which the noise may hide a loss; nil for any other.
func howToSettle(later compare.Later) []string {
	changes := later.Changes()
	if slices.ContainsFunc(changes, func(c compare.Change) bool { return c.Regression }) {
		return nil
	}
	switch {
	case slices.ContainsFunc(changes, driftMayHideALoss):
		return []string{"The noise allows for a drift of the machine between the runs, which they are too short to rule out, so it may hide a real loss. " +
			"To settle it, measure each side for a minute: a grid does on such a machine, if given --gen-tokens and no --repeat."}
	case slices.ContainsFunc(changes, func(c compare.Change) bool { return c.Unsettled }):
		return []string{"A loss is past the limit but within the noise, so it may be real. To settle it, run both again with a larger --repeat, or on a quieter machine."}
	}
	return nil
}

// driftMayHideALoss reports whether a speed fell within a noise that is largely the allowance for drift.
func driftMayHideALoss(c compare.Change) bool {
	mostlyDrift := c.DriftPercent >= 1 && c.DriftPercent > maybe.Value(c.NoisePercent)/2
	return c.Worse && !c.Shown() && mostlyDrift && c.Figure != compare.TTFT
}

// runName is what a comparison calls its later run number i.
func runName(c compare.Comparison, i int) string {
	if len(c.Runs) == 1 {
		return "this run"
	}
	return fmt.Sprintf("run %d", i+2)
}

// sideBySide has a bar for each run at each step, with a colour for each run.
func sideBySide(c compare.Comparison, n names, figure, title string) chart {
	plot := chart{title: title, series: []series{{name: "baseline"}}}
	for i := range c.Runs {
		plot.series = append(plot.series, series{name: runName(c, i)})
	}
	set := func(run, at int, value *float64, interval *record.Interval) {
		plot.series[run].values[at], plot.series[run].intervals[at] = plotted(value), interval
	}
	for i, later := range c.Runs {
		for _, pair := range later.Steps {
			j := slices.IndexFunc(pair.Changes, func(change compare.Change) bool { return change.Figure == figure })
			if j < 0 {
				continue
			}
			label := join(", ", n.of(pair.Baseline.Subject), loadName(pair.Baseline))
			if !slices.Contains(plot.labels, label) {
				plot.labels = append(plot.labels, label)
				for run := range plot.series {
					plot.series[run].add(nil, nil)
				}
			}
			at, change := slices.Index(plot.labels, label), pair.Changes[j]
			set(0, at, &change.Before, change.BeforeInterval)
			set(i+1, at, change.After, change.AfterInterval)
		}
	}
	return plot
}
