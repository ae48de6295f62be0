package ui

import (
	"slices"
	"strconv"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
)

// axisWidth holds the labels left of the chart.
const axisWidth = 6

// chartColumns is how many columns of time a chart panel has.
func chartColumns(panel rect) int { return max(1, panel.w-3-axisWidth) }

// chartsCPU is true of a server that shows no tokens: its processor time is the best sign of its work.
func (m *model) chartsCPU(s *monitor.Server) bool {
	return s.Problem == nil && !m.has(timeline.Decode) && m.has(timeline.CPU)
}

func (m *model) drawChart(panel area, s *monitor.Server) {
	if m.neverRead(s) {
		m.drawProblem(panel, s)
		return
	}
	x := m.window.axis(m.window.columns, m.shown.Time)
	metric, hue, title, facts := timeline.Decode, decodeHue, "decode", m.decodeFacts(s)
	if m.chartsCPU(s) {
		g := m.cpuGauge(s)
		metric, hue, title, facts = g.metric, g.hue, g.title, []line{m.headline(g)}
	}
	if m.window.scrolled() {
		facts = slices.Insert(facts, 1, m.cursorTime())
	}
	inside := panel.panel(hue, title, facts...)
	if !m.has(metric) {
		inside.centre(wrap(min(inside.w, 60), nil, dim, whyNoChart(s))...)
		return
	}
	values, ceiling := m.read(metric, x), m.read(timeline.Ceiling, x)
	most, _ := peak(values)
	newest := newestKnown(ceiling)
	limited := newest.Known && metric == timeline.Decode
	// A ceiling far overhead would press the line flat: then it is only named.
	fastest := most
	near := func(v timeline.Range) bool { return fastest == 0 || v.Max < 4*fastest }
	lined := limited && near(newest)
	for _, v := range ceiling {
		if lined && near(v) {
			most = max(most, 1.05*v.Max)
		}
	}
	if metric == timeline.CPU {
		most = max(most, 100)
	} else if most == 0 {
		most = 10
	}
	plot := panel.part(rect{1 + axisWidth, 1, x.columns, panel.h - 2})
	top := drawScale(panel.part(rect{1, 1, axisWidth, plot.h}), most)
	if lined {
		drawCeiling(plot, ceiling, top)
	}
	m.drawMarks(plot, x, s)
	plot.graph(values, top, hue)
	if limited {
		labelCeiling(plot, s, ceiling, top, lined)
	}
	m.labelMarks(plot, x, s)
	m.drawTimes(panel.part(rect{1 + axisWidth, panel.h - 1, x.columns + 1, 1}), x)
}

// cursorTime is nothing while the charts follow the present.
func (m *model) cursorTime() line {
	if !m.window.scrolled() {
		return nil
	}
	return say(warn, "at "+clock(m.window.cursor, m.shown.Time))
}

func (m *model) decodeFacts(s *monitor.Server) []line {
	if m.window.scrolled() {
		return []line{
			{{strong, m.readOut(timeline.Decode, rate)}, {dim, " tok/s"}},
			fact("ceiling ", m.readOut(timeline.Ceiling, rate), ""),
		}
	}
	facts := []line{{{strong, estimate(s, monitor.FigureDecodeTokS, s.DecodeTokS, rate)}, {dim, " tok/s"}}}
	if s.Model == nil && s.State == monitor.Idle {
		facts = append(facts, say(dim, "no model loaded"))
	}
	if maybe.Or(s.DecodeTokS, 0) > 0 {
		facts = append(facts, fact("", estimate(s, monitor.FigureCeilingUsed, s.CeilingUsed, fraction), " of ceiling"))
	}
	if maybe.Or(s.SlotsBusy, 0) > 1 {
		facts = append(facts, fact("", estimate(s, monitor.FigureStreamTokS, s.StreamTokS, rate), " a stream"))
	}
	if m.awaitsMeasure(s) {
		facts = append(facts, say(faint, "m measures the ceiling"))
	}
	return facts
}

func whyNoChart(s *monitor.Server) string {
	switch s.State {
	case monitor.Loading:
		return "The model is loading."
	case monitor.Sleeping:
		return "The server is asleep, and watching does not wake it."
	case monitor.Up:
		return "The server answers, but does not show its activity."
	}
	return "No reading yet."
}

// drawScale labels rows in steps of 1, 2 or 5, spaced so that the top is as little over most as can be. It returns the top.
func drawScale(a area, most float64) (top float64) {
	rows := max(a.h-1, 1)
	every, label := 0, 0.0
	for n := min(2+rows/16, rows); n <= min(rows, 5+rows/8); n++ {
		step := roundUpTo(most*float64(n)/float64(rows), 1, 2, 5)
		if reach := step * float64(rows) / float64(n); every == 0 || reach < top {
			every, label, top = n, step, reach
		}
	}
	for i := range a.h {
		y := a.h - 1 - i
		a.put(a.w-1, y, '│', border)
		if i%every == 0 {
			a.put(a.w-1, y, '┤', border)
			a.part(rect{0, y, a.w - 1, 1}).writeRight(0, say(faint, tick(label*float64(i/every))))
		}
	}
	return top
}

func tick(v float64) string {
	if v >= 1e4 {
		return count(v)
	}
	return strconv.FormatFloat(v, 'g', 4, 64)
}

// drawCeiling lets the line leave through the top where it is higher than the chart.
func drawCeiling(plot area, ceiling []timeline.Range, top float64) {
	plot.trace(ceiling, top, ceilingHue, true)
	for x := range plot.w {
		switch from, to := ceiling[x], ceiling[x+1]; {
		case from.Max <= top && to.Max <= top:
		case from.Known && to.Known && min(from.Max, to.Max) <= top:
			plot.put(x, 0, '┊', ceilingHue)
		default:
			plot.put(x, 0, ' ', plain)
		}
	}
}

// labelCeiling names the ceiling on the newest stretch of its line that is level and clear, or
// says that it is off the chart.
func labelCeiling(plot area, s *monitor.Server, ceiling []timeline.Range, top float64, lined bool) {
	text := func(v timeline.Range) string { return estimate(s, monitor.FigureCeilingTokS, &v.Max, rate) }
	if v := ceiling[len(ceiling)-1]; !lined {
		if v.Known {
			plot.writeRight(0, say(ceilingHue, " ↑ ceiling "+text(v)))
		}
		return
	}
	for _, figured := range [...]bool{true, false} {
		free := 0
		for x := plot.w - 1; x >= 0; x-- {
			v := ceiling[x+1]
			y, label := plot.h-1-int(plot.level(v.Max, top)), " ceiling "
			if figured {
				label += text(v) + " "
			}
			if free++; !v.Known || plot.at(x, y) != '╌' {
				free = 0
			} else if free >= len(label)+2 {
				plot.write(x+1, y, say(ceilingHue, label))
				return
			}
		}
	}
	// A line that has only just begun is named before its start.
	if first := slices.IndexFunc(ceiling, func(v timeline.Range) bool { return v.Known }); first > 16 {
		y := plot.h - 1 - int(plot.level(ceiling[first].Max, top))
		plot.part(rect{0, y, first - 1, 1}).writeRight(0, say(ceilingHue, " ceiling "+rate(ceiling[first].Max)+" "))
	}
}

// deaths are the columns in which the server, or one of its processes, died.
func (m *model) deaths(x axis, s *monitor.Server, found func(column int, e *monitor.Event)) {
	for i := len(m.events) - 1; i >= 0 && !m.events[i].Time.Before(x.start(0)); i-- {
		if e := &m.events[i]; isDeath(e) && maybe.Or(e.ServerID, "") == s.ID && x.column(e.Time) < x.columns {
			found(x.column(e.Time), e)
		}
	}
}

// drawMarks rules the deaths and the cursor, under the line.
func (m *model) drawMarks(plot area, x axis, s *monitor.Server) {
	m.deaths(x, s, func(column int, _ *monitor.Event) { plot.part(rect{column, 0, 1, plot.h}).fill('┊', bad) })
	if m.window.scrolled() {
		rule := plot.part(rect{x.column(m.window.cursor), 0, 1, plot.h})
		rule.fill('┊', warn)
		rule.tint(selected)
	}
}

func (m *model) labelMarks(plot area, x axis, s *monitor.Server) {
	free := plot.w
	m.deaths(x, s, func(column int, e *monitor.Event) {
		plot.put(column, 0, '×', bad)
		if label := say(bad, " "+kindLabel(e)+" "); column < free && column >= label.width() {
			free = column - label.width()
			plot.write(free, 0, label)
		}
	})
}

// drawTimes labels the bottom border with ages, or with times of day once those are easier, and marks sweeps on it.
func (m *model) drawTimes(a area, x axis) {
	var every time.Duration
	for _, seconds := range [...]int{20, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200} {
		if every = time.Duration(seconds) * time.Second; every >= x.step*time.Duration(max(16, x.columns/7)) {
			break
		}
	}
	edge := a.w
	if !m.window.scrolled() {
		edge -= 6
		a.write(edge+1, 0, padded(say(faint, "now")))
	}
	place := func(column int, text string) {
		if from := column - len(text)/2 - 1; from >= 0 && from+len(text)+2 <= edge {
			a.write(from, 0, padded(say(faint, text)))
		}
	}
	if !m.window.scrolled() && x.step < 30*time.Second {
		for age := every; age < m.window.span(); age += every {
			place(x.columns-1-int(age/x.step), "-"+brief(age))
		}
	} else {
		layout := "15:04"
		if every < time.Minute {
			layout = time.TimeOnly
		}
		_, zone := x.end.Zone()
		offset := time.Duration(zone) * time.Second
		for t := x.end.Add(offset).Truncate(every).Add(-offset); t.After(x.start(0)); t = t.Add(-every) {
			place(x.column(t), t.Format(layout))
		}
	}
	drawSweeps(a, m.read(timeline.Sweeping, x)[1:])
}

func drawSweeps(a area, sweeping []timeline.Range) {
	for from := 0; from < len(sweeping); from++ {
		to := from
		for to < len(sweeping) && sweeping[to].Known {
			to++
		}
		if to > from {
			run := a.part(rect{from, 0, to - from, 1})
			run.fill('━', promptHue)
			if run.w >= 9 {
				run.centre(say(promptHue, " sweep "))
			}
			// No stump of a time is left beside it.
			a.mend(from-1, -1)
			a.mend(to, 1)
		}
		from = to
	}
}

// mend restores the border over the label at x and on in one direction.
func (a area) mend(x, direction int) {
	for ; x >= 0 && x < a.w; x += direction {
		if r := a.at(x, 0); r == '─' || r == '━' {
			return
		}
		a.put(x, 0, '─', border)
	}
}
