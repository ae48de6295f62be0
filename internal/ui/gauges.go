package ui

import (
	"math"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/sample"
)

// gauge is a small panel: a figure, its past, and a few words.
type gauge struct {
	title  string
	hue    ink
	metric timeline.Metric
	// now is the figure at present; format and unit give a past one.
	now    line
	format func(float64) string
	unit   string
	// limit is the top of the scale, where the figure has one.
	limit float64
	// words go under the sparkline, the most telling first.
	words []line
}

func headline(figure, after string) line { return line{{strong, figure}, {dim, after}} }

// gauges are those that the entry has something to show in, the most telling first.
func (m *model) gauges(s *monitor.Server) (all []gauge) {
	for _, g := range [...]struct {
		shown bool
		make  func(*monitor.Server) gauge
	}{
		{m.has(timeline.Prompt) || s.PromptTokens != nil, m.promptGauge},
		{m.has(timeline.GPUMemory) && maybe.Or(s.GPUMemoryBytes, 1) > 0, m.vramGauge},
		{m.has(timeline.Memory) && !ramIsIdle(s), m.memoryGauge},
		{m.has(timeline.BandwidthUsed), m.bandwidthGauge},
		{m.has(timeline.KVUsed), m.cacheGauge},
		{m.has(timeline.TTFT), m.waitGauge},
		{m.has(timeline.Memory) && ramIsIdle(s), m.memoryGauge},
		{m.has(timeline.CPU) && !m.chartsCPU(s), m.cpuGauge},
	} {
		if g.shown {
			all = append(all, g.make(s))
		}
	}
	return all
}

// ramIsIdle is true of a model on a GPU, with no limit that its RAM could meet.
func ramIsIdle(s *monitor.Server) bool {
	return maybe.Or(s.GPUMemoryBytes, 0) > 0 && s.MemoryLimitBytes == nil
}

func (m *model) promptGauge(s *monitor.Server) gauge {
	g := gauge{title: "prompt", hue: promptHue, metric: timeline.Prompt, format: rate, unit: " tok/s"}
	if last := m.kept[timeline.KeyOf(s)].prompt; last != nil {
		g.now = headline(estimate(s, monitor.FigurePromptTokS, last, rate), g.unit)
	}
	g.words = []line{fact("", figure(s.CacheShare, fraction), " from cache"), fact("", figure(s.PromptTokens, count), " tokens computed")}
	return g
}

func contextRoom(s *monitor.Server) line {
	switch {
	case s.ContextRoom == nil:
		return nil
	case *s.ContextRoom <= 0:
		return say(warn, "no room for more context")
	case *s.ContextRoom >= 1e6: // more than a model is trained for
		return say(dim, "ample room for context")
	}
	return fact("fits ", "~"+count(float64(*s.ContextRoom)), " more tokens")
}

func (m *model) memoryGauge(s *monitor.Server) gauge {
	g := gauge{
		title: "memory", hue: memoryHue, metric: timeline.Memory, format: size,
		now: headline(sizeOf(s.MemoryBytes, s.MemoryLimitBytes), ""), limit: float64(maybe.Or(s.MemoryLimitBytes, 0)),
	}
	// Only anonymous memory gets a process killed; mapped weights can be dropped.
	anonymous := fact("", figure(s.AnonymousBytes, size), " anon")
	if anonymous != nil {
		anonymous[1].ink = pressure(share(s.AnonymousBytes, s.MemoryLimitBytes), plain)
	}
	g.words = []line{anonymous, fact("", figure(s.MappedBytes, size), " mapped")}
	if maybe.Or(s.SwapBytes, 0) > 0 {
		g.words = append(g.words, line{{warn, figure(s.SwapBytes, size)}, {dim, " swap"}})
	}
	if maybe.Or(s.GPUMemoryBytes, 0) == 0 {
		g.words = append(g.words, contextRoom(s))
	}
	return g
}

func (m *model) vramGauge(s *monitor.Server) gauge {
	var total, others *int64
	if gpus := m.gpusOf(s); len(gpus) > 0 && s.GPUMemoryBytes != nil {
		total, others = new(int64), new(-*s.GPUMemoryBytes)
		for _, gpu := range gpus {
			if gpu.MemoryTotalBytes == nil || gpu.MemoryUsedBytes == nil {
				total, others = nil, nil
				break
			}
			*total += *gpu.MemoryTotalBytes
			*others += *gpu.MemoryUsedBytes
		}
	}
	g := gauge{
		title: "VRAM", hue: memoryHue, metric: timeline.GPUMemory, format: size,
		now: headline(sizeOf(s.GPUMemoryBytes, total), ""), limit: float64(maybe.Or(total, 0)), words: []line{contextRoom(s)},
	}
	if s.GPUMemoryBytes != nil && slices.Contains(s.Estimated, monitor.FigureGPUMemoryBytes) {
		g.now[0].text = "~" + g.now[0].text
	}
	if maybe.Or(others, 0) > 256*mib {
		g.words = append(g.words, fact("", figure(others, size), " used by others"))
	}
	return g
}

func (m *model) bandwidthGauge(s *monitor.Server) gauge {
	g := gauge{
		title: "bandwidth", hue: ceilingHue, metric: timeline.BandwidthUsed, format: rate, unit: " GB/s", limit: maybe.Or(s.BandwidthGBs, 0),
	}
	used := estimate(s, monitor.FigureBandwidthUsedGBs, s.BandwidthUsedGBs, rate)
	if s.State == monitor.Sleeping {
		used = "0"
	}
	if g.now = headline(used, g.unit); s.BandwidthGBs != nil {
		g.now = headline(used, "/"+rate(*s.BandwidthGBs)+g.unit)
	}
	switch source := maybe.Or(s.CeilingSource, ""); source {
	case sample.Measured:
		words := "measured"
		if b := m.bandwidthOf(s); b != nil && b.MeasuredAt != nil {
			words += " " + ago(*b.MeasuredAt, m.shown.Time)
		}
		g.words = []line{say(dim, words)}
	case sample.Datasheet:
		g.words = []line{say(dim, "data sheet")}
		if gpus := m.gpusOf(s); m.options.Measure != nil && len(gpus) > 0 && gpus[0].Measurable {
			g.words = append(g.words, say(dim, "m measures"))
		}
	case sample.FromFlag:
		g.words = []line{say(dim, "from --bandwidth")}
	}
	g.words = append(g.words, fact("", figure(s.TokensPerJoule, rate), " tok/J"))
	return g
}

func (m *model) cacheGauge(s *monitor.Server) gauge {
	return gauge{
		title: "KV cache", hue: slotsHue, metric: timeline.KVUsed, format: fraction, unit: " used", limit: 1,
		now:   headline(estimate(s, monitor.FigureKVUsed, s.KVUsed, fraction), " used"),
		words: []line{fact("", figure(s.Preemptions, count), " preemptions"), fact("context ", figure(s.ContextTokens, contextSize), "")},
	}
}

func (m *model) waitGauge(s *monitor.Server) gauge {
	return gauge{
		title: "first token", hue: promptHue, metric: timeline.TTFT, format: millis,
		now:   headline(figure(m.kept[timeline.KeyOf(s)].ttft, millis), ""),
		words: []line{fact("", figure(s.Queued, count), " queued")},
	}
}

func (m *model) cpuGauge(s *monitor.Server) gauge {
	return gauge{
		title: "CPU", hue: cpuHue, metric: timeline.CPU, format: percent,
		now: headline(figure(s.CPUPercent, percent), ""), words: []line{say(faint, "100% is one core")},
	}
}

func (m *model) headline(g gauge) line {
	if m.window.scrolled() {
		return headline(m.readOut(g.metric, g.format), g.unit)
	}
	return g.now
}

func (m *model) drawGauge(panel area, g gauge) {
	a := panel.panel(g.hue, g.title, m.headline(g))
	// Words that do not fit on one line take a second, where the sparkline can spare it.
	words := flow(a.w, " · ", g.words)
	words = words[:min(len(words), 1+min(1, a.h/4))]
	if m.window.scrolled() {
		words = nil // they tell of the present
	}
	rows := len(words)
	a.part(rect{0, a.h - rows, a.w, rows}).writeLines(words)
	m.drawSpark(a.part(rect{0, 0, a.w, a.h - rows}), g, a.h >= 5)
}

// drawSpark draws a line in a tall panel, and bars in a low one.
func (m *model) drawSpark(a area, g gauge, tall bool) {
	x := m.window.axis(a.w, m.shown.Time)
	values := m.read(g.metric, x)
	most, _ := peak(values)
	top := max(most, g.limit)
	switch {
	case g.limit > 0:
	case g.metric == timeline.CPU:
		top = 100 * max(1, math.Ceil(most/100-0.1)) // a busy core reads a little over 100
	case g.metric == timeline.Memory || g.metric == timeline.GPUMemory:
		unit := float64(mib)
		if most > 600*mib {
			unit = gib
		}
		top = unit * roundUp(1.25*most/unit)
	default:
		top = roundUp(most)
	}
	switch {
	case g.metric == timeline.Prompt || g.metric == timeline.TTFT:
		// These come now and then: between them, a server that was being read rests at the baseline.
		for i, v := range m.read(timeline.Decode, x) {
			values[i].Known = values[i].Known || v.Known
		}
		a.bars(values[1:], top, g.hue, g.hue)
	case tall:
		a.spark(values, top, top == g.limit, g.hue)
	default:
		a.bars(values[1:], top, g.hue.shade(), g.hue) // a steady figure in its hue would be a slab
	}
	if most > 0 && tall {
		a.scale(g.format(top))
	}
	if m.window.scrolled() {
		a.part(rect{x.column(m.window.cursor), 0, 1, a.h}).tint(selected)
	}
}
