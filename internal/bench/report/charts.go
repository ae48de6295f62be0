package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"llmtop/internal/bench/record"
	"llmtop/internal/units"
)

// mostSeries is how many lines can be told apart in one chart.
const mostSeries = 8

// curves draws each figure along what the run's steps vary.
func (s *sheet) curves() {
	steps := slices.DeleteFunc(slices.Clone(s.run.Steps), func(step record.Step) bool { return step.PromptTokens == nil || step.Skipped != nil })
	users := func(step record.Step) int64 { return step.Concurrency }
	depth := func(step record.Step) int64 { return *step.PromptTokens }
	throughput := func(sum record.Summary) *float64 { return sum.ThroughputTokS }
	decode := func(sum record.Summary) *float64 { return sum.DecodeTokS.Mean }
	wait := func(sum record.Summary) *float64 { return sum.TTFTMs.P50 }
	var charts []chart
	draw := func(title, unit string, along, across func(record.Step) int64, other string, figure func(record.Summary) *float64) {
		c := chart{title: title, axis: unit + "s", shape: curve}
		levels := distinct(steps, along)
		for _, level := range levels {
			c.labels = append(c.labels, units.Plural(level, unit))
		}
		for _, step := range steps {
			name := s.names.of(step.Subject)
			if len(distinct(steps, across)) > 1 {
				name = join(", ", name, units.Plural(across(step), other))
			}
			i := slices.IndexFunc(c.series, func(have series) bool { return have.name == name })
			if i < 0 {
				i, c.series = len(c.series), append(c.series, series{name, slices.Repeat([]float64{math.NaN()}, len(levels))})
			}
			c.series[i].values[slices.Index(levels, along(step))] = plotted(figure(step.Summary))
		}
		if len(c.series) > mostSeries {
			c.title, c.series = fmt.Sprintf("%s (the first %d of %d)", title, mostSeries, len(c.series)), c.series[:mostSeries]
		}
		charts = append(charts, c)
	}
	switch {
	case len(distinct(steps, users)) > 1:
		draw("Throughput, tok/s", "user", users, depth, "token", throughput)
		draw("Speed of each stream, tok/s", "user", users, depth, "token", decode)
		draw("Time to first token, ms", "user", users, depth, "token", wait)
	case len(distinct(steps, depth)) > 1:
		draw("Generation speed by prompt length, tok/s", "token", depth, users, "user", decode)
		draw("Prompt speed, tok/s", "token", depth, users, "user", func(sum record.Summary) *float64 { return sum.PromptTokS.Mean })
		draw("Time to first token, ms", "token", depth, users, "user", wait)
	case len(s.run.Steps) == 1:
		charts = append(charts, eachRequest(s.run.Steps[0]))
	default:
		c := chart{title: "Speed of each stream, tok/s", series: make([]series, 1)}
		for _, step := range s.run.Steps {
			c.labels, c.series[0].values = append(c.labels, s.about(step)), append(c.series[0].values, plotted(decode(step.Summary)))
		}
		charts = append(charts, c)
	}
	// A ranking says the same in fewer lines.
	s.add(section{title: "Plots", charts: charts, detail: len(s.run.Ranking) > 0})
}

func eachRequest(step record.Step) chart {
	c := chart{title: "Speed of each request, tok/s", axis: "request", series: make([]series, 1)}
	for i, r := range step.Requests {
		c.labels, c.series[0].values = append(c.labels, fmt.Sprint(i+1)), append(c.series[0].values, plotted(r.DecodeTokS))
	}
	if len(c.labels) > 12 {
		c.shape = trace
	}
	return c
}

func distinct(steps []record.Step, of func(record.Step) int64) (levels []int64) {
	for _, step := range steps {
		levels = append(levels, of(step))
	}
	slices.Sort(levels)
	return slices.Compact(levels)
}

// traces are the server's own readings during a step.
func traces(step record.Step) (charts []chart) {
	for _, figure := range []struct {
		title string
		of    func(record.Point) float64
	}{
		{"Generation, tok/s", func(p record.Point) float64 { return plotted(p.DecodeTokS) }},
		{"Prompts, tok/s", func(p record.Point) float64 { return plotted(p.PromptTokS) }},
		{"KV cache in use, %", func(p record.Point) float64 { return 100 * plotted(p.KVUsed) }},
		{"Requests in progress", func(p record.Point) float64 { return plotted(p.SlotsBusy) }},
		{"Requests queued", func(p record.Point) float64 { return plotted(p.Queued) }},
	} {
		c := chart{title: figure.title, axis: "seconds", shape: trace, series: make([]series, 1)}
		for _, p := range step.Series {
			c.labels = append(c.labels, fmt.Sprintf("%.1f", p.Time.Sub(step.Series[0].Time).Seconds()))
			c.series[0].values = append(c.series[0].values, figure.of(p))
		}
		charts = append(charts, c)
	}
	return charts
}

func (s *sheet) loneLoad() bool {
	return len(s.run.Steps) == 1 && s.run.Steps[0].Name == record.LoadStep
}

func (s *sheet) load() {
	if d := s.run.Dataset; d != nil {
		prompts := section{title: "Prompts", text: []string{fmt.Sprintf("%d of the %d in %s (%s), sampled with seed %d.", d.Used, d.Entries, d.File, d.Format, d.Seed)}}
		for _, out := range d.LeftOut {
			prompts.list = append(prompts.list, fmt.Sprintf("%d left out: %s", out.Entries, out.Reason))
		}
		s.add(prompts)
	}
	for _, step := range s.run.Steps {
		if step.Name != record.LoadStep || step.Skipped != nil {
			continue
		}
		sum, name := step.Summary, s.names.of(step.Subject)
		totals := section{title: join(": ", "Load", name), detail: !s.loneLoad(), text: []string{
			fmt.Sprintf("%s%s: %d stopped by themselves, %d cut at %d tokens, %d failed.",
				units.Plural(sum.Requests, "request"), when(step.WallMs != nil, " in "+units.Show(step.WallMs, units.Millis)), sum.Stopped, sum.Cut, step.GenTokens, sum.Failed),
			fmt.Sprintf("Tokens: %s in prompts (%s from the cache), %s generated.", units.Show(sum.PromptTokens, units.Whole), units.Show(sum.CachedTokens, units.Whole), units.Show(sum.GenTokens, units.Whole)),
		}}
		if s.loneLoad() {
			totals.table = s.spreadOf(s.run.Steps)
		}
		s.add(totals)
		server := section{title: join(": ", "The server during the load", name), detail: !s.loneLoad(), charts: traces(step)}
		for _, c := range server.charts {
			if len(c.points()) > 0 && c.most() == 0 {
				server.list = append(server.list, c.title+": 0 throughout")
			}
		}
		s.add(server)
	}
}

func objective(o record.Objective) (limit, value string) {
	format := func(v float64) string { return units.Number(v) + " " + o.Unit }
	if o.Unit == "ms" {
		format = units.Millis
	}
	if limit = "at least " + format(o.Limit); o.AtMost {
		limit = "at most " + format(o.Limit)
	}
	return limit, units.Show(o.Value, format)
}

func (s *sheet) objectives() {
	t := table{keys: 3, heads: []string{"Subject", "Objective", "Limit", "measured", "result"}}
	for _, o := range s.run.Objectives {
		limit, value := objective(o)
		t.row(s.names.of(o.Subject), o.Name, limit, value, cmp.Or(when(o.Met, "met"), "MISSED"))
	}
	s.add(section{title: "Service levels", table: t})
}

func when(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}
