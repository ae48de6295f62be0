package view

import (
	"cmp"
	"fmt"
	"slices"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/sample"
	"llmtop/internal/ui/draw"
	"llmtop/internal/ui/format"
)

// GPUs is the fourth view: each card's load and power, and who holds its memory. Each host's CPU and RAM follow its cards.
type GPUs struct {
	*Env
	size    draw.Rect
	devices []device
	// top is the first device in view, and bands are the places of those in view.
	top   int
	bands []draw.Rect
}

// device is a GPU, or a host's CPU and RAM.
type device struct {
	load, second gauge
	memory       string
	used, total  *int64
	holders      []holder
	facts        []draw.Line
}

// holder is a process that holds some of a device's memory.
type holder struct {
	name, detail string
	bytes        *int64
	ours         bool
}

// NewGPUs returns the fourth view.
func NewGPUs(env *Env) *GPUs { return &GPUs{Env: env} }

// Arrange implements View.
func (v *GPUs) Arrange(width, height int) {
	const leastRows, mostRows = 7, 22
	v.size, v.devices, v.bands = draw.Rect{W: width, H: height}, v.devices[:0], nil
	for i := range v.Shown.Hosts {
		host := &v.Shown.Hosts[i]
		for j := range host.GPUs {
			v.devices = append(v.devices, v.gpuDevice(host, &host.GPUs[j]))
		}
		if host.MemoryTotalBytes != nil {
			v.devices = append(v.devices, v.cpuDevice(host))
		}
	}
	inView := min(len(v.devices), max(1, height/leastRows))
	v.top = max(0, min(v.top, len(v.devices)-inView))
	if inView > 0 {
		room := v.size
		v.bands = room.CutTop(inView * mostRows).Rows(inView)
		load, _, _ := bandPlaces(v.bands[0])
		v.Window.Columns = max(1, load.W-2)
	}
}

func bandPlaces(band draw.Rect) (load, second, memory draw.Rect) {
	memory = band.CutRight(max(36, min(band.W*2/5, 70)))
	if band.H >= 14 {
		second = band.CutBottom(band.H * 2 / 5)
	} else if band.W >= 64 {
		second = band.CutRight(band.W * 2 / 5)
	}
	return band, second, memory
}

func loadGauge(host string, g *monitor.GPU) gauge {
	return gauge{
		title: fmt.Sprintf("GPU%d", g.Index), hue: draw.Load, key: timeline.GPUKey(host, g.Index), metric: timeline.CPU,
		write: format.Percent, limit: 100, estimated: g.BusyEstimated,
		now:   headline(format.Marked(g.BusyPercent, g.BusyEstimated, format.Percent), ""),
		words: []draw.Line{fact("", format.Figure(g.PowerWatts, format.Watts), ""), fact("", format.Figure(g.TemperatureC, format.Whole), "°C")},
	}
}

// onHost puts the host's name before a title, where there are several.
func (e *Env) onHost(host, title string) string {
	if len(e.Shown.Hosts) > 1 {
		return host + " " + title
	}
	return title
}

func (e *Env) bandwidthFact(b *monitor.Bandwidth) draw.Line {
	if b == nil {
		return nil
	}
	source := ", data sheet"
	switch {
	case b.Source == sample.FromFlag:
		source = ", --bandwidth"
	case b.MeasuredAt != nil:
		source = ", measured " + format.Ago(*b.MeasuredAt, e.Now())
	}
	return fact("", format.Rate(b.GBs), " GB/s"+source)
}

func (v *GPUs) gpuDevice(host *monitor.Host, g *monitor.GPU) device {
	d := device{load: loadGauge(host.Name, g), memory: "VRAM", used: g.MemoryUsedBytes, total: g.MemoryTotalBytes}
	d.load.title = v.onHost(host.Name, d.load.title+" "+format.GPUName(g.Name))
	d.load.words = append(d.load.words, fact("memory bus ", format.Figure(g.BusPercent, format.Percent), ""))
	if g.Throttled != nil {
		d.load.words = slices.Insert(d.load.words, 0, draw.Say(draw.Warn, "slowed by its "+*g.Throttled+" limit"))
	}
	if g.Resting {
		d.load.now = draw.Say(draw.Dim, "resting")
	}
	d.second = gauge{
		title: "power", hue: draw.Ceiling, key: d.load.key, metric: timeline.Power, write: format.Watts,
		limit: maybe.Or(g.PowerLimitWatts, 0), now: headline(format.Figure(g.PowerWatts, format.Watts), ""),
		words: []draw.Line{fact("limit ", format.Figure(g.PowerLimitWatts, format.Watts), "")},
	}
	if g.PowerIncludesCPU {
		d.second.words = append(d.second.words, draw.Say(draw.Faint, "with the CPU's"))
	}
	if g.MemoryShared {
		d.memory = "shared memory"
	}
	d.facts = []draw.Line{fact("", format.Figure(g.MemoryFreeBytes, format.Size), " free"), v.bandwidthFact(g.Bandwidth)}
	for _, p := range g.Processes {
		h := holder{name: maybe.Or(p.Name, "a process"), detail: fmt.Sprintf("pid %d", p.PID), bytes: p.Bytes}
		if p.ServerID != nil {
			h.name, h.detail, h.ours = v.serverName(*p.ServerID), maybe.Or(p.Model, h.detail), true
		}
		d.holders = append(d.holders, h)
	}
	return d
}

func (v *GPUs) cpuDevice(host *monitor.Host) device {
	key := timeline.HostKey(host.Name)
	d := device{memory: "RAM", used: host.MemoryUsedBytes, total: host.MemoryTotalBytes}
	d.load = gauge{
		title: v.onHost(host.Name, "CPU"), hue: draw.Load, key: key, metric: timeline.CPU, write: format.Percent, limit: 100,
		now: headline(format.Figure(host.CPUPercent, format.Percent), " of all cores"),
	}
	if len(host.GPUs) == 0 {
		d.load.words = []draw.Line{draw.Say(draw.Faint, "no GPU was found")}
	}
	d.second = gauge{
		title: "RAM in use", hue: draw.Memory, key: key, metric: timeline.Memory, write: format.Size,
		limit: float64(*host.MemoryTotalBytes), now: headline(format.Figure(host.MemoryUsedBytes, format.Size), ""),
	}
	d.facts = []draw.Line{v.bandwidthFact(host.Bandwidth), fact("", format.Figure(maybe.NonZero(maybe.Or(host.SwapUsedBytes, 0)), format.Size), " in swap")}
	for i := range v.Shown.Servers {
		s := &v.Shown.Servers[i]
		// The host's figure leaves out mapped files, so the servers' must too.
		if s.Host == host.Name && s.AnonymousBytes != nil {
			d.holders = append(d.holders, holder{name: s.Name, detail: maybe.Or(s.Model, ""), bytes: s.AnonymousBytes, ours: true})
		}
	}
	slices.SortStableFunc(d.holders, func(a, b holder) int { return cmp.Compare(*b.bytes, *a.bytes) })
	return d
}

// View implements View.
func (v *GPUs) View() string {
	c := v.Canvas
	whole := c.Reset(v.size.W, v.size.H)
	if len(v.devices) == 0 {
		c.Centre(whole, draw.Say(draw.Dim, "No machine's devices can be read."),
			draw.Say(draw.Accent, "llmtop ssh://HOST").Add(draw.Dim, " watches another machine's."))
	}
	for i, band := range v.bands {
		d := &v.devices[v.top+i]
		load, second, memory := bandPlaces(band)
		v.drawGauge(c, load, d.load)
		if second.H > 0 {
			v.drawGauge(c, second, d.second)
		}
		v.drawHolders(c, memory, d)
	}
	if below := len(v.devices) - v.top - len(v.bands); below > 0 {
		last := v.bands[len(v.bands)-1]
		c.Write(last.Row(last.H-1).From(1), draw.Padded(draw.Say(draw.Dim, fmt.Sprintf("↓ %d more", below))))
	}
	return c.Render(v.Theme)
}

func (v *GPUs) drawHolders(c *draw.Canvas, panel draw.Rect, d *device) {
	room := c.Panel(panel, draw.Memory, d.memory, headline(format.SizeOf(d.used, d.total), ""))
	if facts := draw.Fit(panel.W-4, " · ", d.facts...); len(facts) > 0 {
		c.WriteRight(panel.Row(panel.H-1).Inset(1, 0), draw.Padded(facts))
	}
	if d.total == nil && len(d.holders) == 0 {
		c.Centre(room, draw.Say(draw.Dim, "Its driver tells no figures."))
		return
	}
	bar := room.CutTop(1)
	room.CutTop(min(room.H/7, 1))
	holders := slices.Clone(d.holders[:min(len(d.holders), max(0, room.H-1))])
	rest := maybe.Or(d.used, 0)
	for _, h := range holders {
		rest -= maybe.Or(h.bytes, 0)
	}
	if rest > 0 {
		holders = append(holders, holder{name: "all else", bytes: &rest})
	}
	ours := [...]draw.Ink{draw.Memory.Shade(1), draw.Decode.Shade(2), draw.Context.Shade(1)}
	others := [...]draw.Ink{draw.Ceiling.Shade(1), draw.Prompt.Shade(2), draw.Load.Shade(2)}
	var parts []draw.Part
	for i, h := range holders {
		ink := others[i%len(others)]
		switch {
		case h.ours:
			ink = ours[i%len(ours)]
		case h.bytes == &rest:
			ink = draw.Faint
		}
		parts = append(parts, draw.Part{Ink: ink, Size: float64(maybe.Or(h.bytes, 0)), Glyph: v.glyph(i)})
		row := room.Row(i)
		c.WriteRight(row.CutRight(10), numeric(draw.Plain, format.Figure(h.bytes, format.Size)))
		name := draw.Say(ink, v.swatch(i)+" ").Add(draw.Plain, h.name)
		c.Write(row, draw.Fit(row.W, "  ", name, draw.Say(draw.Faint, h.detail)))
	}
	c.Write(bar, draw.Stack(bar.W, float64(maybe.Or(d.total, 0)), parts...))
}

// Actions implements View.
func (v *GPUs) Actions() []Action {
	if len(v.devices) <= len(v.bands) {
		return nil
	}
	return []Action{{KeyMove, "scroll", func(k tea.KeyPressMsg) tea.Cmd {
		v.top += stride(k, len(v.bands))
		return nil
	}}}
}

// Point implements View.
func (v *GPUs) Point(p Pointer) tea.Cmd {
	if p.Wheel != 0 && len(v.devices) > len(v.bands) {
		v.top += p.Wheel
		return nil
	}
	for _, band := range v.bands {
		load, second, _ := bandPlaces(band)
		for _, panel := range []draw.Rect{load, second} {
			if panel.Has(p.X, p.Y) {
				v.pointAtChart(panel.Inset(1, 1), p)
			}
		}
	}
	return nil
}
