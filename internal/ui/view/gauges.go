package view

import (
	"math"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/latency"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/scene"
)

// gauge is a small chart: a figure, its past, and a few words.
type gauge struct {
	title  string
	hue    draw.Ink
	key    timeline.Key
	metric timeline.Metric
	// now is the figure at present. write, unit and estimated give a past one.
	now       draw.Line
	write     func(float64) string
	unit      string
	estimated bool
	// limit is the top of the scale, where the figure has one.
	limit float64
	// sparse figures come now and then. Between them, the chart rests at its baseline.
	sparse bool
	// words stand in the bottom edge, the most telling first.
	words []draw.Line
}

// gaugesOf are those that a server has something to show in, the most telling first.
func (e *Env) gaugesOf(s *monitor.Server) []gauge {
	var all []gauge
	gpus := e.GPUsOf(s)
	if e.has(s, timeline.BandwidthUsed) {
		all = append(all, e.bandwidthGauge(s))
	}
	if e.has(s, timeline.SlotsBusy) {
		all = append(all, slotsGauge(s))
	}
	if len(gpus) > 0 && gpus[0].BusyPercent != nil {
		all = append(all, loadGauge(s.Host, &gpus[0]))
	} else if e.has(s, timeline.CPU) && !e.chartsCPU(s) {
		all = append(all, cpuGauge(s))
	}
	if e.has(s, timeline.TTFT) {
		all = append(all, e.firstTokenGauge(s))
	}
	if e.has(s, timeline.Memory) && s.MemoryLimitBytes != nil {
		all = slices.Insert(all, 0, memoryGauge(s))
	} else if e.has(s, timeline.Memory) {
		all = append(all, memoryGauge(s))
	}
	if e.has(s, timeline.KVUsed) {
		all = append(all, cacheGauge(s))
	}
	return all
}

func (e *Env) bandwidthGauge(s *monitor.Server) gauge {
	g := gauge{
		title: "bandwidth", hue: draw.Ceiling, key: timeline.KeyOf(s), metric: timeline.BandwidthUsed,
		write: format.Rate, unit: " GB/s", limit: maybe.Or(s.BandwidthGBs, 0),
		estimated: slices.Contains(s.Estimated, monitor.FigureBandwidthUsedGBs),
	}
	g.now = headline(format.Marked(s.BandwidthUsedGBs, g.estimated, format.Rate), g.unit)
	of := "of " + format.Figure(s.BandwidthGBs, format.Rate)
	switch maybe.Or(s.CeilingSource, "") {
	case sample.Measured:
		g.words = append(g.words, draw.Say(draw.Faint, of+", measured"))
	case sample.Datasheet:
		g.words = append(g.words, draw.Say(draw.Faint, of+", data sheet"))
	case sample.FromFlag:
		g.words = append(g.words, draw.Say(draw.Faint, of+", --bandwidth"))
	}
	g.words = append(g.words, fact("", marked(s.Estimated, monitor.FigureTokensPerJoule, s.TokensPerJoule, format.Rate), " tok/J"))
	return g
}

func slotsGauge(s *monitor.Server) gauge {
	g := gauge{
		title: "slots", hue: draw.Context, key: timeline.KeyOf(s), metric: timeline.SlotsBusy,
		write: format.Whole[float64], unit: " busy", limit: float64(maybe.Or(s.SlotsTotal, 0)),
		estimated: slices.Contains(s.Estimated, monitor.FigureSlotsBusy),
	}
	g.now = headline(format.Marked(s.SlotsBusy, g.estimated, format.Whole), g.unit)
	if s.SlotsTotal != nil {
		g.now[1].Text = " of " + format.Figure(s.SlotsTotal, format.Whole) + g.unit
	}
	if maybe.Or(s.Queued, 0) > 0 {
		g.words = append(g.words, draw.Say(draw.Warn, marked(s.Estimated, monitor.FigureQueued, s.Queued, format.Count)+" queued"))
	}
	if s.QueuePercentiles != nil {
		g.words = append(g.words, fact("p90 wait ", "~"+format.Millis(s.QueuePercentiles.P90), ""))
	}
	return g
}

func cpuGauge(s *monitor.Server) gauge {
	return gauge{
		title: "CPU", hue: draw.Load, key: timeline.KeyOf(s), metric: timeline.CPU, write: format.Percent,
		now:   headline(format.Figure(s.CPUPercent, format.Percent), ""),
		words: []draw.Line{draw.Say(draw.Faint, "100% is one core")},
	}
}

func memoryGauge(s *monitor.Server) gauge {
	return gauge{
		title: "RAM", hue: draw.Memory, key: timeline.KeyOf(s), metric: timeline.Memory, write: format.Size[float64],
		now: headline(format.SizeOf(s.MemoryBytes, s.MemoryLimitBytes), ""), limit: float64(maybe.Or(s.MemoryLimitBytes, 0)),
	}
}

func (e *Env) firstTokenGauge(s *monitor.Server) gauge {
	last := e.LastOf(s).TTFT
	return gauge{
		title: "first token", hue: draw.Prompt, key: timeline.KeyOf(s), metric: timeline.TTFT, write: format.Millis,
		now: headline(kept(last, format.Millis), ""), estimated: last.Estimated, sparse: true,
		words: percentiles(s.TTFTPercentiles),
	}
}

// percentiles are estimates, as they are read from a histogram's buckets.
func percentiles(p *latency.Percentiles) []draw.Line {
	if p == nil {
		return nil
	}
	return []draw.Line{fact("p50 ", "~"+format.Millis(p.P50), ""), fact("p90 ", "~"+format.Millis(p.P90), ""), fact("p99 ", "~"+format.Millis(p.P99), "")}
}

func cacheGauge(s *monitor.Server) gauge {
	g := gauge{
		title: "KV cache", hue: draw.Context, key: timeline.KeyOf(s), metric: timeline.KVUsed,
		write: format.Fraction, unit: " used", limit: 1, estimated: slices.Contains(s.Estimated, monitor.FigureKVUsed),
		words: []draw.Line{fact("", format.Figure(s.Preemptions, format.Count), " preemptions")},
	}
	g.now = headline(format.Marked(s.KVUsed, g.estimated, format.Fraction), g.unit)
	return g
}

func (e *Env) gaugeHeadline(g gauge) draw.Line {
	if e.Window.Scrolled() {
		return headline(e.readOut(g.key, g.metric, g.estimated, g.write), g.unit)
	}
	return g.now
}

func (e *Env) gaugeValues(g gauge, x scene.Axis) []timeline.Range {
	values := e.Read(g.key, g.metric, x)
	if g.sparse {
		for i, v := range e.Read(g.key, timeline.Decode, x) {
			values[i].Known = values[i].Known || v.Known
		}
	}
	return values
}

// top is calm: a limit, or else a round figure with room over the peak, so that noise never fills a chart.
func (g gauge) top(most float64) float64 {
	switch {
	case g.limit > 0:
		return max(most, g.limit)
	case g.metric == timeline.CPU:
		return 100 * max(1, math.Ceil(most/100-0.1)) // a busy core reads a little over 100
	case g.metric == timeline.Memory && most > 600*format.MiB:
		return format.GiB * draw.RoundUp(1.25*most/format.GiB)
	case g.metric == timeline.Memory:
		return format.MiB * draw.RoundUp(1.25*most/format.MiB)
	}
	return draw.RoundUp(most)
}

func (e *Env) drawGauge(c *draw.Canvas, panel draw.Rect, g gauge) {
	if panel.H == 0 {
		return
	}
	c.Panel(panel, g.hue, g.title, e.gaugeHeadline(g))
	e.drawArea(c, panel.Inset(1, 1), g)
	words := draw.Fit(panel.W-4, " · ", g.words...)
	if len(words) > 0 && !e.Window.Scrolled() { // they tell of the present
		c.WriteRight(panel.Row(panel.H-1).Inset(1, 0), draw.Padded(words))
	}
}

// drawArea draws a gauge's past, with what its top stands for where that covers nothing.
func (e *Env) drawArea(c *draw.Canvas, plot draw.Rect, g gauge) {
	x := e.Axis(plot.W)
	values := e.gaugeValues(g, x)
	most, _ := draw.Peak(values)
	top := g.top(most)
	c.Area(plot, values, top, g.hue)
	if most > 0 && plot.H > 1 {
		c.WriteIfClear(plot.Row(0), 0, draw.Padded(draw.Say(draw.Faint, g.write(top))), " ")
	}
	e.drawCursor(c, plot, x)
}
