package ui

import (
	"math"
	"strings"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
)

func (m *model) openEvent(e monitor.Event) {
	title := "event"
	if e.PostMortem != nil {
		title = "post-mortem"
	}
	m.open(page{title: title, event: &e, lines: func(w int) []line { return m.eventPage(&e, w) }})
}

func (m *model) eventPage(e *monitor.Event, w int) []line {
	lines := wrap(w, say(kindInk(e), kindLabel(e)+"  "), strong, m.sentence(e))
	if e.Advice != nil {
		lines = append(lines, section(w, "What to do", "· ", plain, strings.SplitAfter(*e.Advice, ". "))...)
	}
	p := maybe.Or(e.PostMortem, monitor.PostMortem{})
	const layout = "Mon Jan 2 15:04:05"
	when := e.Time.Local().Format(layout) + ", " + ago(e.Time, m.shown.Time)
	if p.Earliest != nil {
		when = "between " + p.Earliest.Local().Format(layout) + " and " + e.Time.Local().Format(layout)
	}
	var doing []string
	if p.State != nil {
		doing = append(doing, string(*p.State))
	}
	if p.SlotsBusy != nil {
		doing = append(doing, strings.TrimSuffix(figure(p.SlotsBusy, whole)+" of "+figure(p.SlotsTotal, whole), " of "+unknown)+" slots busy")
	}
	if p.ContextTokens != nil {
		doing = append(doing, figure(p.ContextTokens, contextSize)+" of context")
	}
	lines = append(append(lines, nil), listEntries(w, entries(
		entry{"when", when},
		entry{"host", e.Host},
		entry{"process", p.Victim},
		entry{"model", maybe.Or(e.Model, "")},
		entry{"doing", strings.Join(doing, ", ")},
		entry{"limit", figure(p.LimitBytes, size)},
		entry{"restarts", figure(p.Restarts, whole)},
		entry{"flags", strings.Join(p.Flags, " ")},
	))...)
	lines = append(lines, memoryBefore(&p, min(w, 100))...)
	lines = append(lines, section(w, "Evidence ("+string(e.Confidence)+")", "· ", plain, e.Evidence)...)
	lines = append(lines, section(w, "The kernel's lines", "│ ", dim, p.KernelLines)...)
	return append(lines, section(w, "The end of its log", "│ ", dim, p.LogTail)...)
}

// memoryBefore charts the memory that led up to a death, against the limit.
func memoryBefore(p *monitor.PostMortem, w int) []line {
	const rows, labels = 7, 10
	if len(p.Memory) < 2 || w <= labels+10 {
		return nil
	}
	first, last := p.Memory[0], p.Memory[len(p.Memory)-1]
	span := last.Time.Sub(first.Time)
	var c canvas
	whole := c.reset(w, rows+1)
	plot := whole.part(rect{labels, 0, w - labels, rows})
	total, anonymous := make([]timeline.Range, plot.w+1), make([]timeline.Range, plot.w+1)
	top := float64(maybe.Or(p.LimitBytes, 0))
	for _, point := range p.Memory {
		top = max(top, float64(point.Bytes))
		// Each reading holds until the next; the last gets a few columns to be seen in.
		from := int(math.Round(float64(plot.w-3) * float64(point.Time.Sub(first.Time)) / float64(max(span, 1))))
		for x := max(from, 0); x <= plot.w; x++ {
			total[x] = timeline.Range{Max: float64(point.Bytes), Known: true}
			held := float64(maybe.Or(point.AnonymousBytes, 0))
			anonymous[x] = timeline.Range{Min: held, Max: held, Known: point.AnonymousBytes != nil}
		}
	}
	legend := say(memoryHue, "─ ").add(dim, "all "+size(float64(last.Bytes)))
	if p.LimitBytes != nil {
		plot.row(rows-1-int(plot.level(float64(*p.LimitBytes), top))).fill('╌', bad)
		legend = legend.add(bad, "  ╌ ").add(dim, "limit")
	}
	plot.trace(total, top, memoryHue, false)
	if last.AnonymousBytes != nil {
		plot.graph(anonymous, top, ceilingHue)
		legend = legend.add(ceilingHue, "  ─ ").add(dim, "anonymous "+figure(last.AnonymousBytes, size))
	}
	whole.part(rect{labels - 1, 0, 1, rows}).fill('│', border)
	whole.write(0, 0, say(faint, padLeft(size(top), labels-1)).add(border, "┤"))
	whole.write(0, rows-1, say(faint, padLeft("0", labels-1)).add(border, "┤"))
	whole.write(labels, rows, legend)
	return append([]line{nil, say(accent, "Memory over its last "+brief(span))}, c.lines()...)
}
