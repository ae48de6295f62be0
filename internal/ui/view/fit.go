package view

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"llmtop/internal/engines/wording"
	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/sample"
	"llmtop/internal/text/format"
	"llmtop/internal/ui/draw"
)

// knob is a setting that the arrow keys vary.
type knob int

const (
	contextKnob knob = iota
	cacheKnob
	expertsKnob
	layersKnob
)

var cacheTypes = []string{"q4_0", "q8_0", "f16"}

// fitting tries other settings on a server's model, as the machine was when the page opened.
type fitting struct {
	*Env
	server monitor.Server
	change sample.Change
	fit    ceiling.Fit
	knobs  []knob
	at     int
}

// OpenFit shows whether a server's model would fit with other settings.
func (e *Env) OpenFit(s *monitor.Server) {
	const title = "what would fit"
	f := &fitting{Env: e, server: *s, knobs: []knob{contextKnob, cacheKnob}}
	if s.Fit == nil {
		e.Open(e.NewPage(title, func(width int) []draw.Line { return whyUnknown(&f.server, width) }))
		return
	}
	f.fit = s.Fit.Fit()
	if len(f.fit.Devices) > 1 && s.Fit.Shape.ExpertBytes > 0 {
		f.knobs = append(f.knobs, expertsKnob)
	}
	if len(f.fit.Devices) > 1 {
		f.knobs = append(f.knobs, layersKnob)
	}
	page := e.NewPage(title, f.lines)
	page.actions = func() []Action { return []Action{{KeyPick, "setting", f.pick}, {KeyTime, "change it", f.turn}} }
	e.Open(page)
}

func (f *fitting) pick(k tea.KeyPressMsg) tea.Cmd {
	f.at = (f.at + len(f.knobs) + stride(k, 1)) % len(f.knobs)
	return nil
}

func (f *fitting) turn(k tea.KeyPressMsg) tea.Cmd {
	direction, far := Sideways(k)
	layers := func(from int64) *int64 {
		by := int64(direction)
		if far {
			by *= 8
		}
		return new(max(0, min(from+by, f.fit.Layers)))
	}
	switch f.knobs[f.at] {
	case contextKnob:
		f.change.Context = nextContext(f.fit.Context, direction)
	case cacheKnob:
		at := slices.Index(cacheTypes, f.fit.CacheType)
		if at < 0 {
			at = len(cacheTypes) - 1
		}
		f.change.CacheType = cacheTypes[max(0, min(at+direction, len(cacheTypes)-1))]
	case expertsKnob:
		f.change.ExpertLayersInRAM = layers(f.fit.ExpertLayersInRAM)
	case layersKnob:
		f.change.GPULayers = layers(f.fit.GPULayers)
	}
	f.fit = f.server.Fit.With(f.change).Fit()
	return nil
}

// nextContext steps through the powers of two and the sizes halfway between them: 8k, 12k, 16k, 24k.
func nextContext(context int64, direction int) int64 {
	const least, most = 512, 1 << 24
	context = max(least, min(context, most))
	if direction < 0 {
		context--
	}
	step := int64(1) << (bits.Len64(uint64(context)) - 2)
	return max(least, min((context/step+int64(max(direction, 0)))*step, most))
}

func (f *fitting) knobLine(row int) draw.Line {
	var name, value string
	switch f.knobs[row] {
	case contextKnob:
		name, value = "context", format.Context(float64(f.fit.Context))
	case cacheKnob:
		name, value = "KV cache type", f.fit.CacheType
	case expertsKnob:
		name, value = "experts in RAM", fmt.Sprintf("%d of %d layers", f.fit.ExpertLayersInRAM, f.fit.Layers-1)
	case layersKnob:
		name, value = "on the GPU", fmt.Sprintf("%d of %d layers", f.fit.GPULayers, f.fit.Layers)
	}
	if row == f.at {
		return draw.Say(draw.Accent, draw.PadRight("▸ "+name, 18)+"◂ ").Add(draw.Strong, value).Add(draw.Accent, " ▸")
	}
	return draw.Say(draw.Dim, draw.PadRight("  "+name, 20)).Add(draw.Plain, value)
}

func (f *fitting) lines(width int) []draw.Line {
	verdict := draw.Say(draw.Good, "● fits")
	if !f.fit.Fits {
		verdict = draw.Say(draw.Bad, "× does not fit")
	}
	total := fact("", format.Marked(&f.fit.TotalBytes, true, format.Size), " with a full context")
	lines := []draw.Line{draw.Fit(width, "   ", titleOf(&f.server, width), verdict, total), nil}
	for row := range f.knobs {
		lines = append(lines, f.knobLine(row))
	}
	for _, device := range f.fit.Devices {
		lines = append(append(lines, nil), f.deviceLines(&device, min(width, 100))...)
	}
	facts := known(
		entry{"largest context", format.Marked(maybe.NonZero(f.fit.MaxContext), true, format.Context)},
		entry{"expected speed", f.speed()},
		entry{"to try it", f.flags()},
	)
	return slices.Concat(lines, []draw.Line{nil}, entryLines(width, facts), f.noteLines(width, f.fit.Notes))
}

func (f *fitting) deviceLines(d *ceiling.Use, width int) []draw.Line {
	left := fact("", format.Marked(&d.FreeBytes, true, format.Size), " free of "+format.Size(float64(d.CapacityBytes)))
	if d.ShortBytes > 0 {
		left = draw.Say(draw.Bad, "~"+format.Size(float64(d.ShortBytes))+" too much").Add(draw.Dim, " for "+format.Size(float64(d.CapacityBytes)))
	}
	name := d.Name
	if d.Shared {
		name += " (shared)"
	}
	fillings := append(holdingFillings(d.Holding, true), bytesOf("others", draw.Faint, d.OtherBytes))
	return append([]draw.Line{draw.Fit(width, "  ", draw.Say(draw.Memory, name), left)}, f.stacked(width, d.CapacityBytes+d.ShortBytes, fillings...)...)
}

func (f *fitting) speed() string {
	text := format.Marked(f.fit.ExpectedTokS, true, format.Rate)
	between := f.fit.ExpectedRange
	if between != nil {
		text = format.Rate(between[0]) + " to " + format.Rate(between[1])
	}
	text = format.With(text, " tok/s")
	if f.fit.FullTokS != nil {
		text += ", and about " + format.Rate(*f.fit.FullTokS) + " with the context full"
	}
	return text
}

func (f *fitting) flags() string {
	change := f.change
	if f.fit.Fits {
		change = f.fit.Capped(change)
	}
	return strings.Join(wording.Change(maybe.Value(f.server.Engine), &f.server.Fit.Settings, change), " ")
}
