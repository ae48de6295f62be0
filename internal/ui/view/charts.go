package view

import (
	"math"
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/scene"
)

func (e *Env) has(s *monitor.Server, metric timeline.Metric) bool {
	return e.Past.Has(timeline.KeyOf(s), metric)
}

// chartsCPU is true of a server that shows no tokens: its processor time is the best sign of its work.
func (e *Env) chartsCPU(s *monitor.Server) bool {
	return s.Problem == nil && !e.has(s, timeline.Decode) && e.has(s, timeline.CPU)
}

// neverRead is true of a server with a problem and no past to chart.
func (e *Env) neverRead(s *monitor.Server) bool {
	return s.Problem != nil && !e.has(s, timeline.Decode)
}

// drawCharts draws the decode speed over the prompt speed and what each caller did, on one time axis.
func (e *Env) drawCharts(c *draw.Canvas, panel draw.Rect, s *monitor.Server, callers []*caller) {
	if e.neverRead(s) {
		e.drawProblem(c, panel, s)
		return
	}
	withPrompt := e.has(s, timeline.Prompt) || s.PromptTokens != nil
	p := chartPlaces(panel, withPrompt, len(callers))
	x := e.Axis(p.decode.W)
	switch {
	case e.chartsCPU(s):
		g := cpuGauge(s)
		c.Panel(panel, g.hue, g.title, e.gaugeHeadline(g), e.cursorTime())
		values := e.Read(g.key, g.metric, x)
		most, _ := draw.Peak(values)
		c.Curve(p.decode, values, c.Scale(p.scale, max(most, 100), format.Tick), g.hue)
	case e.has(s, timeline.Decode):
		e.drawDecode(c, panel, p, s)
	default:
		c.Panel(panel, draw.Decode, "decode")
		c.Centre(p.decode, draw.Wrap(min(p.decode.W, 60), nil, draw.Dim, whyNoChart(s))...)
	}
	if withPrompt {
		e.drawPrompt(c, p, s)
	}
	if len(callers) > 0 {
		c.Divider(p.lanesDivider, draw.Context, "callers", e.phaseLegend(e.swatch))
	}
	for y, caller := range callers {
		c.WriteRight(p.callers.Row(y), caller.label())
		e.drawLane(c, p.lanes.Row(y), caller.lane)
	}
	e.drawDeaths(c, p.decode, x, s)
	e.drawCursor(c, p.decode, x)
	e.drawCursor(c, p.prompt, x)
	e.drawCursor(c, p.lanes, x)
	drawSweeps(c, p.times, e.Read(timeline.KeyOf(s), timeline.Sweeping, x)[1:])
	e.drawTimes(c, p.times, x)
}

func whyNoChart(s *monitor.Server) string {
	switch s.State {
	case monitor.Loading:
		return "The model is loading."
	case monitor.Sleeping:
		return "The server is asleep, and watching does not wake it."
	case monitor.Up:
		return "The server answers, but does not show its activity."
	case monitor.Busy:
		return "The server is at work, but does not show its speed."
	}
	return "No reading yet."
}

func (e *Env) drawDecode(c *draw.Canvas, panel draw.Rect, p chartParts, s *monitor.Server) {
	key, x := timeline.KeyOf(s), e.Axis(p.decode.W)
	values, ceiling := e.Read(key, timeline.Decode, x), e.Read(key, timeline.Ceiling, x)
	fastest, _ := draw.Peak(values)
	highest := highestNear(ceiling, fastest)
	most := max(fastest, 1.05*highest)
	if most == 0 {
		most = 10
	}
	if highest == 0 { // it is only named
		clear(ceiling)
	}
	top := c.Scale(p.scale, most, format.Tick)
	drawCeiling(c, p.decode, ceiling, top)
	c.Curve(p.decode, values, top, draw.Decode)
	labelled := labelCeiling(c, p.decode, s, ceiling, top)
	c.Panel(panel, draw.Decode, "decode", e.decodeFacts(s, labelled, highest > 0)...)
}

// highestNear is the highest ceiling that the chart's scale takes in, or zero. One far overhead would press the
// speed's line flat. A ceiling wavers with the context's depth, so its lowest stretch is taken in as a whole.
func highestNear(ceiling []timeline.Range, fastest float64) (highest float64) {
	const furthest, wavering = 2.0, 1.25
	lowest := math.Inf(1)
	for _, v := range ceiling {
		if v.Known {
			lowest = min(lowest, v.Max)
		}
	}
	limit := furthest * fastest
	switch {
	case fastest == 0:
		limit = math.Inf(1)
	case lowest < limit:
		limit = max(limit, wavering*lowest)
	}
	for _, v := range ceiling {
		if v.Max < limit {
			highest = max(highest, v.Max)
		}
	}
	return highest
}

// drawCeiling has arrows where the line is above the chart, as it can be while several replies run.
func drawCeiling(c *draw.Canvas, plot draw.Rect, ceiling []timeline.Range, top float64) {
	ink := draw.Ceiling.Shade(2)
	c.Dashed(plot, ceiling, top, ink)
	for x, v := range ceiling[1:] {
		if v.Max > top {
			c.Put(plot, x, 0, '↑', ink)
		}
	}
}

func (e *Env) decodeFacts(s *monitor.Server, ceilingLabelled, ceilingDrawn bool) []draw.Line {
	key, marks := timeline.KeyOf(s), s.Estimated
	if e.Window.Scrolled() {
		estimated := slices.Contains(marks, monitor.FigureDecodeTokS) || e.LastOf(s).Stream.Estimated
		return []draw.Line{
			headline(e.readOut(key, timeline.Decode, estimated, format.Rate), " tok/s"), e.cursorTime(),
			fact("ceiling ", e.readOut(key, timeline.Ceiling, slices.Contains(marks, monitor.FigureCeilingTokS), format.Rate), ""),
		}
	}
	facts := []draw.Line{headline(marked(marks, monitor.FigureDecodeTokS, s.DecodeTokS, format.Rate), " tok/s")}
	all, each := maybe.Or(s.DecodeTokS, 0), maybe.Or(s.StreamTokS, 0)
	if all > 0 {
		facts = append(facts, fact("", marked(marks, monitor.FigureCeilingUsed, s.CeilingUsed, format.Fraction), " of ceiling"))
	}
	perReply := kept(e.LastOf(s).Stream, format.Rate)
	switch {
	case s.Model == nil && s.State == monitor.Idle:
		facts = append(facts, draw.Say(draw.Dim, "no model loaded"))
	case each == 0:
		facts = append(facts, fact("last reply ", perReply, ""))
	case math.Abs(each-all) > 0.05*each:
		facts = append(facts, fact("", perReply, " per reply"))
	}
	ceiling := marked(marks, monitor.FigureCeilingAllTokS, s.CeilingAllTokS, format.Rate)
	whose := ""
	if maybe.Value(s.CeilingAllTokS) > 1.05*maybe.Value(s.CeilingTokS) {
		whose = " for all"
	}
	switch {
	case !ceilingDrawn:
		facts = append(facts, fact("↑ ceiling ", ceiling, whose))
	case !ceilingLabelled:
		facts = append(facts, fact("╌ ceiling ", ceiling, whose))
	}
	if e.awaitsMeasure(s) {
		facts = append(facts, draw.Say(draw.Faint, "m measures the ceiling"))
	}
	return facts
}

// labelCeiling names the ceiling on the newest stretch of its line that is level and clear.
func labelCeiling(c *draw.Canvas, plot draw.Rect, s *monitor.Server, ceiling []timeline.Range, top float64) (found bool) {
	name := func(v timeline.Range) draw.Line {
		return draw.Padded(draw.Say(draw.Ceiling, "ceiling "+marked(s.Estimated, monitor.FigureCeilingTokS, &v.Max, format.Rate)))
	}
	const widest = len(" ceiling ~99.9k ") + 2
	level := 0
	for x := plot.W - 1; x >= 0; x-- {
		v := ceiling[x+1]
		y := draw.RowOf(plot, v.Max, top)
		level++
		if !v.Known || c.At(plot, x, y) != '╌' {
			level = 0
		}
		if level >= widest {
			c.Write(plot.Row(y).From(x+1), name(v))
			return true
		}
	}
	// A line that has only just begun is named before its start.
	first := slices.IndexFunc(ceiling, func(v timeline.Range) bool { return v.Known })
	if first < 0 || ceiling[first].Max > top {
		return false
	}
	label := name(ceiling[first])
	return c.WriteIfClear(plot.Row(draw.RowOf(plot, ceiling[first].Max, top)), first-1-label.Width(), label, " ")
}

func (e *Env) drawPrompt(c *draw.Canvas, p chartParts, s *monitor.Server) {
	g := gauge{key: timeline.KeyOf(s), metric: timeline.Prompt, write: format.Rate, unit: " tok/s", sparse: true}
	last := e.LastOf(s).Prompt
	g.estimated = last.Estimated
	if last.Value != nil {
		g.now = headline(kept(last, format.Rate), g.unit)
	}
	var cached draw.Line
	if !e.Window.Scrolled() {
		cached = fact("", format.Figure(s.CacheShare, format.Fraction), " from cache")
	}
	c.Divider(p.promptDivider, draw.Prompt, "prompt", e.gaugeHeadline(g), cached)
	values := e.gaugeValues(g, e.Axis(p.prompt.W))
	most, _ := draw.Peak(values)
	top := draw.RoundUp(most)
	c.Area(p.prompt, values, top, draw.Prompt)
	if most > 0 {
		c.WriteRight(p.promptScale.Row(0), draw.Say(draw.Faint, format.Tick(top)+" "))
	}
}

// cursorTime is nothing while the charts follow the present.
func (e *Env) cursorTime() draw.Line {
	if !e.Window.Scrolled() {
		return nil
	}
	return draw.Say(draw.Warn, "at "+format.Clock(e.Window.Cursor, e.Now()))
}

// readOut is a figure at the cursor: a range where it moved within the column.
func (e *Env) readOut(key timeline.Key, metric timeline.Metric, estimated bool, write func(float64) string) string {
	v := e.AtCursor(key, metric)
	if !v.Known {
		return format.Unknown
	}
	text := write(v.Max)
	if write(v.Min) != text {
		text = write(v.Min) + "–" + text
	}
	if estimated && v.Max > 0 {
		return "~" + text
	}
	return text
}

func (e *Env) drawCursor(c *draw.Canvas, plot draw.Rect, x scene.Axis) {
	if !e.Window.Scrolled() {
		return
	}
	rule := plot.Column(x.Column(e.Window.Cursor))
	c.Tint(rule, draw.Selected)
	drawRule(c, rule, draw.Warn)
}

// drawRule runs behind what is drawn already.
func drawRule(c *draw.Canvas, rule draw.Rect, ink draw.Ink) {
	for y := range rule.H {
		if c.At(rule, 0, y) == ' ' {
			c.Put(rule, 0, y, '┊', ink)
		}
	}
}

// drawDeaths marks where the server, or one of its processes, died. A mark is named only where that covers nothing.
func (e *Env) drawDeaths(c *draw.Canvas, plot draw.Rect, x scene.Axis, s *monitor.Server) {
	var deaths []*monitor.Event
	for i := range slices.Backward(e.Events.All) {
		event := &e.Events.All[i]
		column := x.Column(event.Time)
		if column < 0 {
			break
		}
		if event.IsDeath() && maybe.Or(event.ServerID, "") == s.ID && column < x.Columns {
			deaths = append(deaths, event)
			drawRule(c, plot.Column(column), draw.Bad)
			c.Put(plot, column, 0, '×', draw.Bad)
		}
	}
	for _, death := range deaths {
		label := draw.Padded(draw.Say(draw.Bad, KindLabel(death)))
		column := x.Column(death.Time)
		if !c.WriteIfClear(plot.Row(0), column-label.Width(), label, " ╌─") {
			c.WriteIfClear(plot.Row(0), column+1, label, " ╌─")
		}
	}
}

// drawTimes labels a border with ages, or with times of day once those are easier.
func (e *Env) drawTimes(c *draw.Canvas, edge draw.Rect, x scene.Axis) {
	var every time.Duration
	for _, seconds := range [...]int{20, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200} {
		every = time.Duration(seconds) * time.Second
		if every >= x.Step*time.Duration(max(16, x.Columns/7)) {
			break
		}
	}
	label := func(column int, text string) {
		c.WriteIfClear(edge, column-len(text)/2-1, draw.Padded(draw.Say(draw.Faint, text)), "─")
	}
	present := !e.Window.Scrolled()
	if present {
		label(edge.W-3, "now")
	}
	if present && x.Step < 30*time.Second {
		for age := every; age < x.Step*time.Duration(x.Columns); age += every {
			label(x.Columns-1-int(age/x.Step), "-"+format.Brief(age))
		}
		return
	}
	layout := "15:04"
	if every < time.Minute {
		layout = time.TimeOnly
	}
	_, zone := x.End.Zone()
	offset := time.Duration(zone) * time.Second
	for t := x.End.Add(offset).Truncate(every).Add(-offset); t.After(x.Start(0)); t = t.Add(-every) {
		label(x.Column(t), t.Format(layout))
	}
}

// drawSweeps thickens a border where llmtop's own load ran.
func drawSweeps(c *draw.Canvas, edge draw.Rect, sweeping []timeline.Range) {
	length := 0
	for x, v := range append(sweeping, timeline.Range{}) {
		if v.Known {
			length++
			continue
		}
		run := draw.Rect{X: edge.X + x - length, Y: edge.Y, W: length, H: 1}
		c.Fill(run, '━', draw.Prompt.Shade(2))
		label := draw.Say(draw.Prompt, " sweep ")
		if length >= label.Width()+2 {
			c.Centre(run, label)
		} else if length > 0 {
			c.WriteIfClear(edge, x-length-label.Width(), label, "─")
		}
		length = 0
	}
}
