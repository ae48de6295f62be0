package ui

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
)

const headerGap = "   "

// headerLines has a line for each host and lines for GPUs that do not fit on it.
// The selected server's host comes first when there are more lines than room.
func (m *model) headerLines(w, room int) (lines []line) {
	hosts := m.shown.Hosts
	nameWidth := 0
	for _, h := range hosts {
		nameWidth = min(max(nameWidth, width(h.Name)), 24)
	}
	lead, indent := say(accent, "llmtop  "), say(plain, "        ")
	w -= lead.width()
	right := m.status().width() + 2
	each := make([][]line, len(hosts))
	total, bars := 0, []int{16, 8, 0}
	if len(hosts) > 1 {
		bars = []int{0} // so that they line up
	}
	for i := range hosts {
		each[i] = hostLines(&hosts[i], nameWidth, w, right, room, bars)
		total += len(each[i])
	}
	if s := m.selectedServer(); s != nil && total > room {
		if i := slices.IndexFunc(hosts, func(h monitor.Host) bool { return h.Name == s.Host }); i > 0 {
			each[0], each[i] = each[i], each[0]
		}
	}
	for _, l := range slices.Concat(each...) {
		lines, lead = append(lines, slices.Concat(lead, l)), indent
	}
	if len(lines) == 0 {
		return []line{lead}
	}
	return lines
}

// hostLines leaves the right of its first line free for the clock.
func hostLines(h *monitor.Host, nameWidth, w, right, room int, bars []int) []line {
	name := say(strong, padRight(h.Name, nameWidth))
	if h.Problem != nil {
		return []line{name.add(bad, headerGap+"down  ").add(plain, *h.Problem)}
	}
	first := func(bar int, gpus []monitor.GPU) []line {
		parts := append([]line{name}, hostParts(h, bar)...)
		for i := range gpus {
			parts = append(parts, gpuLine(&gpus[i], bar))
		}
		return flow(w-right, headerGap, parts)
	}
	// The figures are padded to their widest, so that the choice of a form does not flicker with them.
	for _, bar := range bars {
		if lines := first(bar, h.GPUs); len(lines) <= 1 {
			return lines
		}
	}
	lines := first(min(bars[0], 8), nil)
	if len(lines) > 1 {
		lines = first(0, nil)
	}
	return append(lines[:min(len(lines), 1)], gpuLines(h, w, room-1)...)
}

// gpuLines gives GPUs lines of their own, with meters if that takes no more lines,
// and with only load and memory if they would need more lines than there are.
func gpuLines(h *monitor.Host, w, room int) []line {
	var with, without []line
	for i := range h.GPUs {
		with, without = append(with, gpuLine(&h.GPUs[i], 8)), append(without, gpuLine(&h.GPUs[i], 0))
	}
	with, without = flow(w, headerGap, with), flow(w, headerGap, without)
	if len(without) > room {
		var brief []line
		for _, g := range h.GPUs {
			used := share(g.MemoryUsedBytes, g.MemoryTotalBytes)
			brief = append(brief, say(dim, "GPU"+strconv.Itoa(g.Index)).add(plain, padLeft(figure(g.BusyPercent, percent), 5)).
				add(pressure(used, plain), padLeft(figure(g.MemoryUsedBytes, func(v float64) string { return whole(v/gib) + " GiB" }), 7)))
		}
		return flow(w, "  ", brief)
	}
	if len(with) > len(without) || slices.ContainsFunc(with, func(l line) bool { return l.width() > w }) {
		return without
	}
	return with
}

func gaugeLine(name string, bar int, fill float64, hue ink, figure string) line {
	l := say(dim, name+" ")
	if bar > 0 {
		l = append(l, meter(bar, fill, hue)...).add(plain, " ")
	}
	return l.add(plain, figure)
}

func hostParts(h *monitor.Host, bar int) []line {
	if h.MemoryTotalBytes == nil {
		return nil
	}
	used := share(h.MemoryUsedBytes, h.MemoryTotalBytes)
	parts := []line{
		gaugeLine("CPU", bar, maybe.Or(h.CPUPercent, 0)/100, cpuHue, padRight(figure(h.CPUPercent, percent), 4)),
		gaugeLine("RAM", bar, used, pressure(used, memoryHue), steadySize(h.MemoryUsedBytes, h.MemoryTotalBytes)),
	}
	if maybe.Or(h.SwapUsedBytes, 0) > 0 {
		parts = append(parts, gaugeLine("swap", 0, 0, plain, figure(h.SwapUsedBytes, size)))
	}
	return parts
}

func steadySize(part, total *int64) string {
	return padRight(sizeOf(part, total), width(sizeOf(total, total)))
}

func gpuLine(g *monitor.GPU, bar int) line {
	l := say(dim, "GPU"+strconv.Itoa(g.Index)+" ").add(plain, shortGPUName(g.Name))
	if g.BusyPercent != nil {
		l = append(l, gaugeLine("", bar, *g.BusyPercent/100, cpuHue, padLeft(percent(*g.BusyPercent), 4))...)
	}
	if g.BusPercent != nil && bar > 0 {
		l = append(l, gaugeLine("  bus", 0, 0, plain, padRight(percent(*g.BusPercent), 4))...)
	}
	if used := share(g.MemoryUsedBytes, g.MemoryTotalBytes); g.MemoryUsedBytes != nil {
		l = append(l, gaugeLine(" ", bar, used, pressure(used, memoryHue), steadySize(g.MemoryUsedBytes, g.MemoryTotalBytes))...)
	}
	if g.PowerWatts != nil && bar > 0 {
		l = l.add(plain, padLeft(whole(*g.PowerWatts), 5)+" W")
	}
	if g.TemperatureC != nil {
		l = l.add(plain, "  "+whole(*g.TemperatureC)+"°C")
	}
	if g.Throttled != nil {
		l = l.add(warn, "  "+*g.Throttled+" limit")
	}
	return l
}

func shortGPUName(name string) string {
	for _, maker := range [...]string{"NVIDIA ", "GeForce ", "AMD "} {
		name = strings.TrimPrefix(name, maker)
	}
	return name
}

// status is the clock, and what keeps the screen from the present.
func (m *model) status() (l line) {
	if m.options.Player != nil {
		l = l.add(ceilingHue, "▸ "+m.options.Label+"  ")
		if m.speed != 1 {
			l = l.add(plain, fmt.Sprintf("%g×  ", m.speed))
		}
	}
	if m.paused {
		l = l.add(warn, "paused  ")
	}
	if m.shown.Time.IsZero() {
		return l
	}
	return l.add(dim, m.shown.Time.Local().Format(time.TimeOnly))
}

func (m *model) drawHeader(a area, lines []line) {
	a = a.inset()
	status := m.status()
	a.part(rect{0, 0, a.w - status.width() - 1, 1}).write(0, 0, lines[0])
	a.writeRight(0, status)
	a.part(rect{0, 1, a.w, a.h}).writeLines(lines[1:])
}
