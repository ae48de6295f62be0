package view

import (
	"fmt"
	"slices"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/maybe"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
)

// GPUs is the fourth view: each card's load and power, and who holds its memory. Each host's CPU and RAM follow its cards.
type GPUs struct {
	*Env
	size    draw.Rect
	devices []device
	// top is the first device in view, and bands are the places of those in view.
	top      int
	bands    []draw.Rect
	activity activity
}

// NewGPUs returns the fourth view.
func NewGPUs(env *Env) *GPUs {
	return &GPUs{Env: env, activity: activity{table: requestTable{Env: env}}}
}

// Arrange implements View.
func (v *GPUs) Arrange(width, height int) {
	const leastRows = 7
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
	if inView == 0 {
		v.activity.arrange(draw.Rect{})
		return
	}
	shown, room := v.devices[v.top:][:inView], v.size
	useful := 0
	for i := range shown {
		useful += shown[i].mostRows()
	}
	spare := room.H - useful
	if spare < leastRequestRows {
		spare = 0
	}
	v.activity.arrange(room.CutBottom(spare))
	v.bands = shareHeight(room, shown, leastRows)
	v.Window.Columns = max(1, shown[0].places(v.bands[0]).load.W-2)
}

// shareHeight gives each device its least, and of the spare rows as much as it has use for beside the others.
func shareHeight(room draw.Rect, devices []device, least int) []draw.Rect {
	wanted := 0
	for i := range devices {
		wanted += devices[i].mostRows() - least
	}
	bands := make([]draw.Rect, len(devices))
	for i := range devices {
		spare, own := room.H-least*(len(devices)-i), devices[i].mostRows()-least
		bands[i] = room.CutTop(least + spare*own/wanted)
		wanted -= own
	}
	return bands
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
		p := d.places(band)
		v.drawGauge(c, p.load, d.load)
		v.drawGauge(c, p.power, d.power)
		v.drawHolders(c, p.holders, d)
		v.drawGauge(c, p.filled, d.filled)
	}
	v.activity.draw(c)
	below := len(v.devices) - v.top - len(v.bands)
	if below > 0 {
		last := v.bands[len(v.bands)-1]
		c.Write(last.Row(last.H-1).From(1), draw.Padded(draw.Say(draw.Dim, fmt.Sprintf("↓ %d more", below))))
	}
	return c.Render(v.Theme)
}

func (v *GPUs) drawHolders(c *draw.Canvas, panel draw.Rect, d *device) {
	room := c.Panel(panel, draw.Memory, d.memory, headline(format.SizeOf(d.used, d.total), ""))
	facts := draw.Fit(panel.W-4, " · ", d.facts...)
	if len(facts) > 0 {
		c.WriteRight(panel.Row(panel.H-1).Inset(1, 0), draw.Padded(facts))
	}
	if d.total == nil && len(d.holders) == 0 {
		c.Centre(room, draw.Say(draw.Dim, "Its driver tells no figures."))
		return
	}
	bar := room.CutTop(1)
	if room.H > len(d.holders)+1 {
		room.CutTop(1)
	}
	holders := slices.Clone(d.holders[:min(len(d.holders), max(0, room.H-1))])
	rest := maybe.Or(d.used, 0)
	for _, h := range holders {
		rest -= maybe.Or(h.bytes, 0)
	}
	if rest > 0 {
		holders = append(holders, holder{name: "others", bytes: &rest})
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
		words := []draw.Line{name, draw.Say(draw.Faint, h.detail)}
		if h.counts != "" {
			words = slices.Insert(words, 1, draw.Say(draw.Dim, h.counts))
		}
		c.Write(row, draw.Fit(row.W, "  ", words...))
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
	v.activity.point(p)
	for i, band := range v.bands {
		places := v.devices[v.top+i].places(band)
		for _, panel := range []draw.Rect{places.load, places.power, places.filled} {
			if panel.Has(p.X, p.Y) {
				v.pointAtChart(panel.Inset(1, 1), p)
			}
		}
	}
	return nil
}
