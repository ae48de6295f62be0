package view

import (
	"cmp"
	"fmt"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/timeline"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
)

// device is a GPU, or a host's CPU and RAM.
type device struct {
	// power has no title for a CPU.
	load, power, filled gauge
	memory              string
	used, total         *int64
	holders             []holder
	facts               []draw.Line
}

// holder is a process that holds some of a device's memory.
type holder struct {
	name, detail string
	// counts says which part of its memory bytes is, where that is not all.
	counts string
	bytes  *int64
	ours   bool
}

// devicePlaces are the panels of a device's band. One with no height is left out.
type devicePlaces struct{ load, power, holders, filled draw.Rect }

// mostRows is the height that a device has use for: a GPU has two charts, one over the other.
func (d *device) mostRows() int {
	if d.power.title != "" {
		return 22
	}
	return 16
}

func (d *device) places(band draw.Rect) devicePlaces {
	var p devicePlaces
	p.holders = band.CutRight(max(36, min(band.W*2/5, 70)))
	lower := band.H / 2
	if d.power.title != "" && band.H >= 10 {
		p.power = band.CutBottom(lower)
	} else if d.power.title != "" && band.W >= 64 {
		p.power = band.CutRight(band.W * 2 / 5)
	}
	if p.holders.H-lower >= len(d.holders)+4 && d.used != nil {
		p.filled = p.holders.CutBottom(lower)
	}
	p.load = band
	return p
}

func filledGauge(key timeline.Key, memory string, used, total *int64) gauge {
	return gauge{
		title: memory + " in use", hue: draw.Memory, key: key, metric: timeline.Memory, write: format.Size[float64],
		limit: float64(maybe.Or(total, 0)), now: headline(format.Figure(used, format.Size), ""),
	}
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
	d.power = gauge{
		title: "power", hue: draw.Ceiling, key: d.load.key, metric: timeline.Power, write: format.Watts,
		limit: maybe.Or(g.PowerLimitWatts, 0), now: headline(format.Figure(g.PowerWatts, format.Watts), ""),
		words: []draw.Line{fact("limit ", format.Figure(g.PowerLimitWatts, format.Watts), "")},
	}
	if g.PowerIncludesCPU {
		d.power.words = append(d.power.words, draw.Say(draw.Faint, "with the CPU's"))
	}
	if g.MemoryShared {
		d.memory = "shared memory"
	}
	d.filled = filledGauge(d.load.key, d.memory, d.used, d.total)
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
	d.filled = filledGauge(key, d.memory, d.used, d.total)
	d.facts = []draw.Line{v.bandwidthFact(host.Bandwidth), fact("", format.Figure(maybe.NonZero(maybe.Or(host.SwapUsedBytes, 0)), format.Size), " in swap")}
	for i := range v.Shown.Servers {
		s := &v.Shown.Servers[i]
		// The host's figure leaves out mapped files, so the servers' must too.
		if s.Host == host.Name && s.AnonymousBytes != nil {
			d.holders = append(d.holders, holder{name: s.Name, detail: maybe.Or(s.Model, ""), counts: "allocated", bytes: s.AnonymousBytes, ours: true})
		}
	}
	slices.SortStableFunc(d.holders, func(a, b holder) int { return cmp.Compare(*b.bytes, *a.bytes) })
	return d
}
