package view

import (
	"math"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
)

func eventTitle(e *monitor.Event) string {
	if e.PostMortem != nil {
		return "post-mortem"
	}
	return "event"
}

// OpenEvent shows all that is known of an event.
func (e *Env) OpenEvent(event monitor.Event) {
	page := e.NewPage(eventTitle(&event), func(width int) []draw.Line { return e.eventLines(&event, width) })
	page.OfEvent = true
	page.actions = func() []Action {
		return []Action{Start(KeyGoTo, "go to its moment", func() tea.Cmd { return e.GoTo(event) })}
	}
	e.Open(page)
}

func (e *Env) eventLines(event *monitor.Event, width int) []draw.Line {
	p := maybe.Or(event.PostMortem, monitor.PostMortem{})
	const layout = "Mon Jan 2 15:04:05"
	when := event.Time.Local().Format(layout) + ", " + format.Ago(event.Time, e.Now())
	if p.Earliest != nil {
		when = "between " + p.Earliest.Local().Format(layout) + " and " + event.Time.Local().Format(layout)
	}
	facts := known(
		entry{"when", when},
		entry{"host", event.Host},
		entry{"process", p.Victim},
		entry{"model", maybe.Or(event.Model, "")},
		entry{"doing", doing(&p)},
		entry{"limit", format.Figure(p.LimitBytes, format.Size)},
		entry{"restarts", format.Figure(p.Restarts, format.Whole)},
		entry{"flags", strings.Join(p.Flags, " ")},
	)
	return slices.Concat(
		draw.Wrap(width, draw.Say(kindInk(event), KindLabel(event)+repeats(event)+"  "), draw.Strong, e.Sentence(event)),
		paragraphs(width, "What to do", "· ", draw.Plain, event.Steps()),
		memoryBefore(&p, min(width, 100)),
		[]draw.Line{nil}, entryLines(width, facts),
		paragraphs(width, "Evidence ("+string(event.Confidence)+")", "· ", draw.Plain, event.Evidence),
		paragraphs(width, "The kernel's lines", "│ ", draw.Dim, p.KernelLines),
		paragraphs(width, "The end of its log", "│ ", draw.Dim, p.LogTail),
	)
}

func doing(p *monitor.PostMortem) string {
	var parts []string
	if p.State != nil {
		parts = append(parts, string(*p.State))
	}
	if p.SlotsBusy != nil {
		busy := format.Figure(p.SlotsBusy, format.Whole)
		if p.SlotsTotal != nil {
			busy += " of " + format.Figure(p.SlotsTotal, format.Whole)
		}
		parts = append(parts, busy+" slots busy")
	}
	if p.ContextTokens != nil {
		parts = append(parts, format.Figure(p.ContextTokens, format.Context)+" of context")
	}
	return strings.Join(parts, ", ")
}

// memoryBefore charts the memory that led up to a death, against the limit.
func memoryBefore(p *monitor.PostMortem, width int) []draw.Line {
	const rows, labelWidth = 7, 10
	if len(p.Memory) < 2 || width <= 2*labelWidth {
		return nil
	}
	first, last := p.Memory[0], p.Memory[len(p.Memory)-1]
	span := last.Time.Sub(first.Time)
	var c draw.Canvas
	plot := c.Reset(width, rows)
	labels := plot.CutLeft(labelWidth)

	total, allocated := make([]timeline.Range, plot.W+1), make([]timeline.Range, plot.W+1)
	top := float64(maybe.Or(p.LimitBytes, 0))
	for _, point := range p.Memory {
		top = max(top, float64(point.Bytes))
		// Each reading holds until the next. The last gets a few columns to be seen in.
		from := int(math.Round(float64(plot.W-3) * float64(point.Time.Sub(first.Time)) / float64(max(span, 1))))
		for x := max(from, 0); x <= plot.W; x++ {
			total[x] = timeline.Range{Max: float64(point.Bytes), Known: true}
			allocated[x] = timeline.Range{Max: float64(maybe.Or(point.AnonymousBytes, 0)), Known: point.AnonymousBytes != nil}
		}
	}
	legend := draw.Say(draw.Plain, draw.PadLeft("", labelWidth)).Add(draw.Memory, "─ ").Add(draw.Dim, "all "+format.Size(float64(last.Bytes)))
	if last.AnonymousBytes != nil {
		c.Area(plot, allocated, top, draw.Ceiling)
		legend = legend.Add(draw.Ceiling, "  ⣿ ").Add(draw.Dim, "allocated "+format.Figure(last.AnonymousBytes, format.Size))
	}
	if p.LimitBytes != nil {
		c.Fill(plot.Row(draw.RowOf(plot, float64(*p.LimitBytes), top)), '╌', draw.Bad)
		legend = legend.Add(draw.Bad, "  ╌ ").Add(draw.Dim, "limit")
	}
	c.Curve(plot, total, top, draw.Memory)
	c.WriteRight(labels.Row(0), draw.Say(draw.Faint, format.Size(top)+" "))
	c.WriteRight(labels.Row(rows-1), draw.Say(draw.Faint, "0 "))
	return slices.Concat([]draw.Line{nil, draw.Say(draw.Accent, "Memory over its last "+format.Brief(span))}, c.Lines(), []draw.Line{legend})
}
