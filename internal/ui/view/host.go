package view

import (
	"slices"
	"strconv"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
)

// hostForm is how much a host's line says.
type hostForm struct {
	bar int
	// terse leaves out all but each GPU's load and memory.
	terse bool
}

// HostLine is a host's load and memory, in the fullest form that fits.
// The figures are padded to their widest, so that the choice of a form does not flicker with them.
func HostLine(h *monitor.Host, nameWidth, width int) draw.Line {
	const gap = "   "
	name := draw.Say(draw.Strong, draw.PadRight(h.Name, nameWidth))
	if h.Problem != nil {
		return name.Add(draw.Bad, gap+"down  ").Add(draw.Plain, *h.Problem)
	}
	var parts []draw.Line
	for _, form := range [...]hostForm{{bar: 16}, {bar: 10}, {bar: 5}, {}, {terse: true}} {
		parts = append(append(parts[:0], name), hostParts(h, form)...)
		if len(draw.Flow(width, gap, parts...)) == 1 {
			return draw.Fit(width, gap, parts...)
		}
	}
	return draw.Fit(width, "  ", parts...)
}

func metered(name string, bar int, share float64, hue draw.Ink, figure string) draw.Line {
	line := draw.Say(draw.Dim, name+" ")
	if bar > 0 {
		line = append(line, draw.Meter(bar, share, hue)...).Add(draw.Plain, " ")
	}
	return line.Add(draw.Plain, figure)
}

func memoryMeter(name string, bar int, used, total *int64) draw.Line {
	share := format.Share(used, total)
	figure := draw.PadLeft(format.SizeOf(used, total), draw.Width(format.SizeOf(total, total)))
	return metered(name, bar, share, draw.Pressure(share, draw.Memory), figure)
}

func hostParts(h *monitor.Host, form hostForm) []draw.Line {
	var parts []draw.Line
	if h.MemoryTotalBytes != nil {
		load := draw.PadRight(format.Figure(h.CPUPercent, format.Percent), 4)
		parts = append(parts,
			metered("CPU", form.bar, maybe.Or(h.CPUPercent, 0)/100, draw.Load, load),
			memoryMeter("RAM", form.bar, h.MemoryUsedBytes, h.MemoryTotalBytes))
	}
	for i := range h.GPUs {
		g := &h.GPUs[i]
		if g.BusyPercent != nil || g.MemoryUsedBytes != nil {
			parts = append(parts, gpuPart(g, form))
		}
	}
	if maybe.Or(h.SwapUsedBytes, 0) > 0 && !form.terse {
		parts = append(parts, metered("swap", 0, 0, draw.Plain, format.Figure(h.SwapUsedBytes, format.Size)))
	}
	return parts
}

func gpuPart(g *monitor.GPU, form hostForm) draw.Line {
	load := draw.PadLeft(format.Marked(g.BusyPercent, g.BusyEstimated, format.Percent), 4)
	line := metered("GPU"+strconv.Itoa(g.Index), form.bar, maybe.Or(g.BusyPercent, 0)/100, draw.Load, load)
	if form.terse {
		ink := draw.Pressure(format.Share(g.MemoryUsedBytes, g.MemoryTotalBytes), draw.Plain)
		return line.Add(ink, " "+format.Figure(g.MemoryUsedBytes, format.Size))
	}
	if g.MemoryUsedBytes != nil {
		line = slices.Concat(line, memoryMeter("", form.bar, g.MemoryUsedBytes, g.MemoryTotalBytes))
	}
	if g.TemperatureC != nil {
		line = line.Add(draw.Dim, " "+format.Whole(*g.TemperatureC)+"°C")
	}
	if g.Throttled != nil {
		line = line.Add(draw.Warn, " "+*g.Throttled+" limit")
	}
	return line
}
