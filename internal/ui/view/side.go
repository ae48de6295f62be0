package view

import (
	"fmt"
	"math"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/scene"
)

// section is a part of the panel beside the charts.
type section struct {
	hue   draw.Ink
	title string
	fact  draw.Line
	lines []draw.Line
	// least is how many of its lines are worth showing without the others.
	least int
}

// drawSide shows what fills the server's memory and its context, and with room its settings.
func (e *Env) drawSide(c *draw.Canvas, panel draw.Rect, s *monitor.Server) {
	if panel.H == 0 {
		return
	}
	width := panel.Inside().W
	sections := []section{e.vramSection(s, width), e.ramSection(s, width), e.contextSection(s, width, panel.H)}
	if panel.H >= todayRows {
		sections = append(sections, todaySection(e.Today(s.ID)))
	}
	sections = append(sections, e.factsSection(s))
	sections = slices.DeleteFunc(sections, func(s section) bool { return len(s.lines) == 0 })
	rows := shareRows(panel.H-1, sections)
	c.Panel(panel, draw.Dim, "server")
	for i, section := range sections {
		if rows[i] == 0 {
			continue
		}
		fact := section.fact
		if e.Window.Scrolled() { // the charts read out the cursor's moment
			fact = draw.Say(draw.Warn, "as it is now")
		}
		if i == 0 {
			c.Panel(panel, section.hue, section.title, fact)
		} else {
			c.Divider(panel.Row(0), section.hue, section.title, fact)
		}
		panel.CutTop(1)
		c.WriteLines(panel.CutTop(rows[i]).Inset(2, 0), section.lines)
	}
}

// shareRows gives each section its least, as far as there is room, and then the first ones all they want.
// The last has only what is left. A section also takes a row for its title.
func shareRows(room int, sections []section) []int {
	rows := make([]int, len(sections))
	last := len(sections) - 1
	for i, s := range sections {
		if i < last && room > s.least {
			rows[i] = s.least
			room -= s.least + 1
		}
	}
	for i, s := range sections {
		if i == last && room > s.least {
			room--
		} else if rows[i] == 0 {
			continue
		}
		more := min(len(s.lines)-rows[i], room)
		rows[i] += more
		room -= more
	}
	return rows
}

// filling is a named part of a stacked bar.
type filling struct {
	name   string
	ink    draw.Ink
	bytes  int64
	figure string
}

func bytesOf(name string, ink draw.Ink, bytes int64) filling {
	return filling{name, ink, bytes, format.Size(float64(bytes))}
}

// glyph is solid where colours tell the parts of a bar apart, and else a texture of its own.
func (e *Env) glyph(part int) string {
	if e.Theme.Solid() {
		return draw.Block
	}
	return [...]string{"█", "▓", "▒"}[part%3]
}

// othersName is that of the part of a bar that is not the server's.
const othersName = "others"

// stacked is a bar, and its legend under it. The server's own parts together fill a cell at least.
func (e *Env) stacked(width int, total int64, fillings ...filling) []draw.Line {
	var parts []draw.Part
	var legend []draw.Line
	present := slices.DeleteFunc(slices.Clone(fillings), func(f filling) bool { return f.bytes <= 0 })
	own := 0.0
	for _, f := range present {
		if f.name != othersName {
			own += float64(f.bytes)
		}
	}
	oneCell := float64(total) / float64(max(width, 1))
	for i, f := range present {
		size := float64(f.bytes)
		if f.name != othersName && own < oneCell {
			size *= oneCell / own
		}
		parts = append(parts, draw.Part{Ink: f.ink, Size: size, Glyph: e.glyph(i)})
		item := draw.Say(f.ink, e.swatch(i)).Add(draw.Dim, " "+f.name)
		if f.figure != "" {
			item = item.Add(draw.Plain, " "+f.figure)
		}
		legend = append(legend, item)
	}
	return append([]draw.Line{draw.Stack(width, float64(total), parts...)}, draw.Flow(width, "  ", legend...)...)
}

// swatch stands for a part of a bar in its legend.
func (e *Env) swatch(part int) string {
	if e.Theme.Solid() {
		return "■"
	}
	return e.glyph(part)
}

func (e *Env) vramSection(s *monitor.Server, width int) section {
	if maybe.Or(s.GPUMemoryBytes, 0) == 0 {
		return section{}
	}
	var used, total int64
	title := "VRAM"
	for _, gpu := range e.GPUsOf(s) {
		if gpu.MemoryShared {
			title = "GPU, shared"
		}
		used += maybe.Or(gpu.MemoryUsedBytes, 0)
		total += maybe.Or(gpu.MemoryTotalBytes, 0)
	}
	own := marked(s.Estimated, monitor.FigureGPUMemoryBytes, s.GPUMemoryBytes, format.Size)
	fact := headline(own, "")
	if total > 0 {
		fact = headline(own, " of "+format.Size(float64(total)))
	}
	fillings := append(vramFillings(s), bytesOf(othersName, draw.Faint, used-*s.GPUMemoryBytes))
	return section{draw.Memory, title, fact, e.stacked(width, max(total, *s.GPUMemoryBytes), fillings...), 1}
}

// vramFillings are the model's parts on all GPUs together, where they are known.
func vramFillings(s *monitor.Server) []filling {
	var sum ceiling.Holding
	for _, held := range s.Memory {
		if held.GPU != nil {
			sum.WeightsBytes += held.WeightsBytes
			sum.KVBytes += held.KVBytes
			sum.BufferBytes += held.BufferBytes
		}
	}
	if sum.WeightsBytes == 0 {
		return []filling{{name: "this model", ink: draw.Memory.Shade(1), bytes: *s.GPUMemoryBytes}}
	}
	return holdingFillings(sum, slices.Contains(s.Estimated, monitor.FigureMemory))
}

func holdingFillings(held ceiling.Holding, estimated bool) []filling {
	part := func(name string, ink draw.Ink, bytes int64) filling {
		return filling{name, ink, bytes, format.Marked(&bytes, estimated, format.Size)}
	}
	return []filling{
		part("weights", draw.Memory.Shade(2), held.WeightsBytes),
		part("KV", draw.Context.Shade(0), held.KVBytes),
		part("buffers", draw.Decode.Shade(3), held.BufferBytes),
	}
}

func (e *Env) ramSection(s *monitor.Server, width int) section {
	if s.MemoryBytes == nil {
		return section{}
	}
	host := e.HostOf(s)
	total := maybe.Or(s.MemoryLimitBytes, maybe.Or(host.MemoryTotalBytes, *s.MemoryBytes))
	fact := headline(format.Figure(s.MemoryBytes, format.Size), " of "+format.Size(float64(total)))
	fillings := ramFillings(s)
	if s.MemoryLimitBytes != nil {
		fact = headline(format.SizeOf(s.MemoryBytes, s.MemoryLimitBytes), " limit")
		fact[0].Ink = draw.Pressure(format.Share(s.AnonymousBytes, s.MemoryLimitBytes), draw.Strong)
	} else { // the host's figure leaves out mapped files, which the kernel can drop
		others := maybe.Or(host.MemoryUsedBytes, 0) - maybe.Or(s.AnonymousBytes, *s.MemoryBytes)
		fillings = append(fillings, bytesOf(othersName, draw.Faint, others))
	}
	lines := e.stacked(width, total, fillings...)
	if maybe.Or(s.SwapBytes, 0) > 0 {
		lines = append(lines, draw.Say(draw.Warn, format.Figure(s.SwapBytes, format.Size)).Add(draw.Dim, " in swap"))
	}
	return section{draw.Memory, "RAM", fact, lines, 1}
}

func ramFillings(s *monitor.Server) []filling {
	if s.AnonymousBytes == nil {
		return []filling{{name: "this server", ink: draw.Memory.Shade(1), bytes: *s.MemoryBytes}}
	}
	allocated, files, rest := ramParts(s)
	return []filling{
		bytesOf("allocated", draw.Memory.Shade(1), allocated),
		bytesOf("files", draw.Memory.Shade(3), files),
		bytesOf("rest", draw.Decode.Shade(3), rest),
	}
}

// ramParts add up to a server's memory, which the figures as they are read do not in a container: its total has the
// kernel's own memory and files that nobody maps, and as in `docker stats` lacks the files that were not used lately.
func ramParts(s *monitor.Server) (allocated, files, rest int64) {
	total := maybe.Or(s.MemoryBytes, 0)
	allocated = min(maybe.Or(s.AnonymousBytes, 0), total)
	files = min(maybe.Or(s.MappedBytes, 0), total-allocated)
	const tooSmallToShow = format.MiB / 10
	if files < tooSmallToShow {
		files = 0
	}
	rest = total - allocated - files
	if rest < tooSmallToShow {
		rest = 0
	}
	return allocated, files, rest
}

// contextSection has a bar for each slot, or one for a cache that all requests share.
func (e *Env) contextSection(s *monitor.Server, width, height int) section {
	out := section{hue: draw.Context, title: "context", least: 1}
	out.fact = fact("", marked(s.Estimated, monitor.FigureKVUsed, s.KVUsed, format.Fraction), " in use")
	if out.fact == nil {
		out.fact = fact("", format.Figure(s.ContextTokens, format.Context), " tokens")
	}
	if len(s.Slots) == 0 {
		if s.KVUsed != nil {
			part := draw.Part{Ink: draw.Pressure(*s.KVUsed, draw.Context.Shade(1)), Size: *s.KVUsed, Glyph: e.glyph(0)}
			out.lines = []draw.Line{draw.Stack(width, 1, part)}
		}
		return out
	}
	mostSlots := max(2, height/3)
	slots := s.Slots
	if len(slots) > mostSlots {
		slots = slices.DeleteFunc(slices.Clone(slots), func(slot monitor.Slot) bool { return slot.Phase == monitor.PhaseIdle })
		slots = slots[:min(len(slots), mostSlots)]
	}
	for _, slot := range slots {
		out.lines = append(out.lines, e.slotLine(s, slot, width))
	}
	out.least = max(1, min(len(out.lines), height/4))
	switch {
	case len(slots) == 0:
		out.lines = append(out.lines, draw.Say(draw.Faint, fmt.Sprintf("all %d slots are idle", len(s.Slots))))
	case len(slots) < len(s.Slots):
		out.lines = append(out.lines, draw.Say(draw.Faint, fmt.Sprintf("and %d more slots", len(s.Slots)-len(slots))))
	}
	if !slices.ContainsFunc(slots, func(slot monitor.Slot) bool { return slot.HeldTokens != nil }) {
		return out
	}
	var legend []draw.Line
	for i, name := range []string{"cached", "prompt", "reply"} {
		legend = append(legend, draw.Say(contextInks[i], e.swatch(i)).Add(draw.Dim, " "+name))
	}
	out.lines = append(out.lines, draw.Fit(width, " ", legend...))
	return out
}

// contextInks are those of a context's cached tokens, its computed prompt and its reply.
var contextInks = [...]draw.Ink{draw.Context.Shade(3), draw.Prompt.Shade(1), draw.Decode.Shade(1)}

func (e *Env) slotLine(s *monitor.Server, slot monitor.Slot, width int) draw.Line {
	const figureWidth = len(" 99.9k/128k")
	line := draw.Say(draw.Faint, draw.PadLeft(fmt.Sprint(slot.ID), len(fmt.Sprint(len(s.Slots)-1)))+" ")
	bar := width - line.Width() - figureWidth
	if slot.Phase == monitor.PhaseIdle {
		return append(line, draw.Stack(bar, 1)...).Add(draw.Faint, draw.PadLeft("idle", figureWidth))
	}
	if slot.HeldTokens == nil || slot.ContextTokens == nil {
		if slot.Phase == monitor.PhasePrompt {
			return line.Add(draw.Prompt, "reading the prompt")
		}
		return append(line, fact("", format.Figure(slot.GeneratedTokens, format.Count), " tokens generated")...)
	}
	held := *slot.HeldTokens
	reply := min(held, maybe.Or(slot.GeneratedTokens, 0))
	cached := min(held-reply, e.cachedInSlot(s, slot.ID))
	var parts []draw.Part
	for i, tokens := range []int64{cached, held - reply - cached, reply} {
		parts = append(parts, draw.Part{Ink: contextInks[i], Size: float64(tokens), Glyph: e.glyph(i)})
	}
	of := "/" + format.Figure(slot.ContextTokens, format.Context)
	ink := draw.Pressure(format.Share(slot.HeldTokens, slot.ContextTokens), draw.Plain)
	line = append(line, draw.Stack(bar, float64(*slot.ContextTokens), parts...)...)
	figure := format.Figure(slot.HeldTokens, format.InUnitOf(*slot.ContextTokens))
	return line.Add(ink, draw.PadLeft(figure, figureWidth-len(of))).Add(draw.Dim, of)
}

func (e *Env) cachedInSlot(s *monitor.Server, slot int64) int64 {
	for i := range e.Shown.Requests {
		r := &e.Shown.Requests[i]
		if servedBy(r, s) && !r.State.Ended() && maybe.Or(r.Slot, -1) == slot {
			return maybe.Or(r.CachedTokens, 0)
		}
	}
	return 0
}

func entrySection(hue draw.Ink, title string, entries []entry) section {
	out := section{hue: hue, title: title, least: 1}
	for _, entry := range entries {
		out.lines = append(out.lines, draw.Say(draw.Dim, draw.PadRight(entry.name, 11)).Add(draw.Plain, entry.value))
	}
	return out
}

func (e *Env) factsSection(s *monitor.Server) section {
	return entrySection(draw.Dim, "server", serverFacts(s, e.Now()))
}

// todayRows is the least height at which today's totals have a section. They are in the requests' border too.
const todayRows = 22

func todaySection(t scene.Totals) section {
	if t.Requests == 0 {
		return section{}
	}
	out := entrySection(draw.Prompt, "today", known(
		entry{"prompts", format.With(format.Marked(maybe.NonZero(t.PromptTokens), t.Estimated, format.Count), " tokens")},
		entry{"replies", format.With(format.Marked(maybe.NonZero(t.GenTokens), t.Estimated, format.Count), " tokens")},
		entry{"lost", format.With(format.Figure(maybe.NonZero(math.Round(t.RecomputedSeconds)), format.Seconds), " to cache misses")},
		entry{"energy", format.Figure(t.EnergyWh, format.Energy)},
	))
	out.fact = headline(fmt.Sprint(t.Requests), " requests")
	if t.Requests == 1 {
		out.fact = headline("1", " request")
	}
	return out
}
