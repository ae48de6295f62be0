package report

import (
	"cmp"
	"fmt"
	"slices"

	"llmtop/internal/bench/compare"
	"llmtop/internal/bench/record"
	"llmtop/internal/maybe"
	"llmtop/internal/units"
)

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
	direction := cmp.Or(when(c.Worse, "worse"), "better")
	switch {
	case c.After == nil:
		direction = "failed"
	case c.Percent == 0:
		direction = "same"
	case c.ExceedsNoise == nil:
		direction = "noise unknown"
	case !*c.ExceedsNoise:
		direction = "within noise"
	}
	if c.Regression {
		return join(", ", "REGRESSION", when(direction != "worse", direction))
	}
	return direction
}

func ofComparison(c compare.Comparison) document {
	d := document{title: "llmtop comparison", lead: []string{"Baseline: " + c.Baseline}}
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
	d.add(section{title: "Plots", charts: []chart{speeds(c, namesOf(subjects))}})
	d.add(section{title: "Verdict", text: []string{comparisonStatus(c)}})
	return d
}

func differences(later compare.Later, n names) section {
	s := section{title: "What differed in " + later.ID, table: table{keys: 2, prose: true, heads: []string{"Subject", "What", "Baseline", "This run"}}}
	for _, diff := range later.Differences {
		subject := ""
		if diff.Of != nil {
			subject = n.of(*diff.Of)
		}
		s.table.row(subject, diff.What, maybe.Or(diff.Before, units.Unknown), maybe.Or(diff.After, units.Unknown))
	}
	if len(later.Differences) == 0 {
		s.text = []string{"Nothing that was recorded."}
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
		if pair.FailedBefore+pair.FailedAfter > 0 {
			s.list = append(s.list, fmt.Sprintf("%s: %s failed, against %d in the baseline", name, units.Plural(pair.FailedAfter, "request"), pair.FailedBefore))
		}
		for i, c := range pair.Changes {
			format := units.Number
			if c.Figure == compare.TTFT {
				format = units.Millis
			}
			s.table.row(when(i == 0, name), figureName(c.Figure), format(c.Before), units.Show(c.After, format), fmt.Sprintf("%+.1f%%", c.Percent),
				units.Show(c.NoisePercent, func(p float64) string { return fmt.Sprintf("±%.1f%%", p) }), judgement(c))
		}
	}
	for _, load := range later.Missing {
		s.list = append(s.list, about(load)+": only in the baseline")
	}
	for _, load := range later.Added {
		s.list = append(s.list, about(load)+": only in this run")
	}
	return s
}

func speeds(c compare.Comparison, n names) chart {
	plot := chart{title: "Speed of each stream, tok/s", series: make([]series, 1)}
	var order []string
	rows := map[string][]point{}
	for i, later := range c.Runs {
		for _, pair := range later.Steps {
			if len(pair.Changes) == 0 || pair.Changes[0].Figure != compare.Decode {
				continue
			}
			name := join(", ", n.of(pair.Baseline.Subject), loadName(pair.Baseline))
			if rows[name] == nil {
				order, rows[name] = append(order, name), []point{{name + ": baseline", plotted(&pair.Changes[0].Before)}}
			}
			run := cmp.Or(when(len(c.Runs) == 1, "this run"), fmt.Sprintf("run %d", i+2))
			rows[name] = append(rows[name], point{name + ": " + run, plotted(pair.Changes[0].After)})
		}
	}
	for _, name := range order {
		for _, p := range rows[name] {
			plot.labels, plot.series[0].values = append(plot.labels, p.label), append(plot.series[0].values, p.value)
		}
	}
	return plot
}
