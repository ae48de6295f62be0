package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"llmtop/internal/bench/record"
	"llmtop/internal/text/format"
)

// mostSeries is how many lines can be told apart in one chart.
const mostSeries = 8

// plot is one figure of a step, for a chart.
type plot struct {
	title string
	of    func(record.Summary) (*float64, *record.Interval)
}

var (
	throughputPlot = plot{"Throughput, prompt time included, tok/s", func(s record.Summary) (*float64, *record.Interval) {
		return s.ThroughputTokS, s.ThroughputInterval
	}}
	decodePlot = plot{"Speed of each stream, tok/s", func(s record.Summary) (*float64, *record.Interval) {
		return s.DecodeTokS.Mean, s.DecodeTokS.MeanInterval
	}}
	promptPlot = plot{"Prompt speed, tok/s", func(s record.Summary) (*float64, *record.Interval) {
		return s.PromptTokS.Mean, s.PromptTokS.MeanInterval
	}}
	waitPlot = plot{"Time to first token, ms", func(s record.Summary) (*float64, *record.Interval) {
		return s.TTFTMs.P50, s.TTFTMs.P50Interval
	}}
	cachedPlot = plot{"Prompt from the cache, %", func(s record.Summary) (*float64, *record.Interval) {
		if s.CachedShare == nil {
			return nil, nil
		}
		return new(100 * *s.CachedShare), nil
	}}
)

// axis is something that a run's steps vary.
type axis struct {
	name  string
	of    func(record.Step) int64
	label func(int64) string
}

var (
	usersAxis = axis{"users", func(s record.Step) int64 { return s.Concurrency }, func(n int64) string { return format.Plural(n, "user") }}
	depthAxis = axis{"prompt tokens", func(s record.Step) int64 { return *s.PromptTokens }, func(n int64) string { return format.Plural(n, "token") }}
	turnAxis  = axis{"turn", func(s record.Step) int64 { return s.Turn }, func(n int64) string { return fmt.Sprint("turn ", n) }}
)

// curves draws each figure along what the run's steps vary.
func (s *sheet) curves() {
	steps := slices.DeleteFunc(slices.Clone(s.run.Steps), func(step record.Step) bool { return step.PromptTokens == nil || step.Skipped != nil })
	var charts []chart
	draw := func(along, across axis, plots ...plot) {
		for _, p := range plots {
			charts = append(charts, s.curve(steps, p, along, across))
		}
	}
	switch {
	case len(distinct(steps, turnAxis.of)) > 1:
		draw(turnAxis, usersAxis, waitPlot, cachedPlot)
	case len(distinct(steps, usersAxis.of)) > 1:
		draw(usersAxis, depthAxis, throughputPlot, decodePlot, waitPlot)
	case len(distinct(steps, depthAxis.of)) > 1:
		draw(depthAxis, usersAxis, decodePlot, promptPlot, waitPlot)
	case len(s.run.Steps) == 1:
		charts = append(charts, eachRequest(s.run.Steps[0]))
	default:
		charts = append(charts, s.eachStep(decodePlot), s.eachStep(waitPlot))
	}
	// A ranking says the same in fewer lines.
	s.add(section{title: "Plots", charts: charts, detail: len(s.run.Ranking) > 0})
}

// curve has a line along one axis for each subject, and for each level of the other axis.
func (s *sheet) curve(steps []record.Step, p plot, along, across axis) chart {
	c := chart{title: p.title, axis: along.name, shape: curve}
	levels := distinct(steps, along.of)
	for _, level := range levels {
		c.labels = append(c.labels, along.label(level))
	}
	several := len(distinct(steps, across.of)) > 1
	for _, step := range steps {
		name := join(", ", s.names.of(step.Subject), when(several, across.label(across.of(step))))
		i := slices.IndexFunc(c.series, func(have series) bool { return have.name == name })
		if i < 0 {
			i = len(c.series)
			c.series = append(c.series, emptySeries(name, len(levels)))
		}
		at := slices.Index(levels, along.of(step))
		value, interval := p.of(step.Summary)
		c.series[i].values[at], c.series[i].intervals[at] = plotted(value), interval
	}
	if len(c.series) > mostSeries {
		c.title, c.series = fmt.Sprintf("%s (the first %d of %d)", p.title, mostSeries, len(c.series)), c.series[:mostSeries]
	}
	return c
}

func emptySeries(name string, length int) series {
	return series{name, slices.Repeat([]float64{math.NaN()}, length), make([]*record.Interval, length)}
}

// eachStep has a bar for each step, in its subject's colour.
func (s *sheet) eachStep(p plot) chart {
	c := chart{title: p.title, series: make([]series, 1)}
	oneLoad := !slices.ContainsFunc(s.run.Steps, func(step record.Step) bool { return stepName(step) != stepName(s.run.Steps[0]) })
	for _, step := range s.run.Steps {
		c.labels = append(c.labels, cmp.Or(when(oneLoad, s.names.of(step.Subject)), s.about(step)))
		c.colours = append(c.colours, s.colourOf(step.Subject))
		c.series[0].add(p.of(step.Summary))
	}
	return c
}

// colourOf follows the order of the set-ups, as a curve's lines do.
func (s *sheet) colourOf(who record.Subject) int {
	return max(0, slices.IndexFunc(s.run.Setups, func(setup record.Setup) bool { return setup.Subject == who }))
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
	d := s.run.Dataset
	if d != nil {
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
				format.Plural(sum.Requests, "request"), when(step.WallMs != nil, " in "+format.Figure(step.WallMs, format.Latency)), sum.Stopped, sum.Cut, step.GenTokens, sum.Failed),
			fmt.Sprintf("Tokens: %s in prompts (%s from the cache), %s generated.", format.Figure(sum.PromptTokens, format.Whole), format.Figure(sum.CachedTokens, format.Whole), format.Figure(sum.GenTokens, format.Whole)),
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

// The words of a table's result column.
const (
	metWord        = "met"
	missedWord     = "MISSED"
	betterWord     = "better"
	worseWord      = "worse"
	regressionWord = "REGRESSION"
)

func objective(o record.Objective) (limit, value string) {
	write := func(v float64) string { return format.Number(v) + " " + o.Unit }
	if o.Unit == "ms" {
		write = format.Latency
	}
	limit = "at least " + write(o.Limit)
	if o.AtMost {
		limit = "at most " + write(o.Limit)
	}
	return limit, format.Figure(o.Value, write)
}

func (s *sheet) objectives() {
	t := table{keys: 3, heads: []string{"Subject", "Objective", "Limit", "measured", "result"}}
	for _, o := range s.run.Objectives {
		limit, value := objective(o)
		t.row(s.names.of(o.Subject), o.Name, limit, value, cmp.Or(when(o.Met, metWord), missedWord))
	}
	s.add(section{title: "Service levels", place: placeObjectives, table: t})
}

func when(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}
