package report

import (
	"fmt"
	"math"
	"strings"

	"llmtop/internal/text/format"
)

const plotWidth = 500

// tip is what a mark says when it is pointed at.
func (p point) tip() string {
	text := p.label + ": " + format.Number(p.value)
	if p.interval != nil {
		text += " (" + between(*p.interval) + ")"
	}
	return text
}

func (c chart) svgBars(out *strings.Builder) {
	const row, labelLength, characterWidth, valueWidth = 24, 36, 6.5, 56
	points, top, longest := c.points(), c.top(), 0
	for _, p := range points {
		longest = max(longest, len([]rune(clip(p.label, labelLength))))
	}
	left := characterWidth*float64(longest) + 16
	x := func(v float64) float64 { return left + min(v, top)/top*(plotWidth-left-valueWidth) }
	tag(out, `<svg role="img" aria-label="%s" viewBox="0 0 %d %d">`, c.title, plotWidth, row*len(points)+8)
	for i, p := range points {
		y, end := row*i+8, x(p.value)
		tag(out, `<text x="%.0f" y="%d" text-anchor="end">%s</text>`, left-8, y+13, clip(p.label, labelLength))
		tag(out, `<rect class="s%d" x="%.0f" y="%d" width="%.1f" height="17" rx="2"><title>%s</title></rect>`, p.colour%mostSeries, left, y, end-left, p.tip())
		if p.interval != nil {
			low, high := x(p.interval.Low), x(p.interval.High)
			// An interval that runs off the axis has no cap there.
			highCap := when(p.interval.High <= top, "m0 -4v8")
			tag(out, `<path class="error onbar" d="M%.1f %d.5v8m0 -4H%.1f%s"/>`, low, y+4, high, highCap)
			end = high
		}
		tag(out, `<text x="%.1f" y="%d">%s</text>`, end+6, y+13, format.Number(p.value))
	}
	tag(out, "</svg>")
}

// tick is a round step that reaches the most in five or fewer.
func tick(most float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(most/5)))
	for _, times := range []float64{1, 2, 5} {
		if power*times*5 >= most {
			return power * times
		}
	}
	return power * 10
}

func (c chart) svgLines(out *strings.Builder) {
	const left, right, top, bottom, inset = 56.0, plotWidth - 12.0, 12.0, 196.0, 16.0
	step := tick(max(c.top(), 1e-3))
	ticks := max(1, math.Ceil(c.top()/step))
	x := func(i int) float64 {
		return left + inset + (right-left-2*inset)*float64(i)/float64(max(1, len(c.labels)-1))
	}
	y := func(v float64) float64 { return bottom - (bottom-top)*min(1, v/(ticks*step)) }
	tag(out, `<svg role="img" aria-label="%s" viewBox="0 0 %d 236">`, c.title, plotWidth)
	for i := range int(ticks) + 1 {
		level := float64(i) * step
		tag(out, `<line x1="%.0f" x2="%.0f" y1="%.1f" y2="%.1f"/>`, left, right, y(level), y(level))
		tag(out, `<text x="%.0f" y="%.1f" text-anchor="end">%.6g</text>`, left-8, y(level)+4, level)
	}
	for i := 0; i < len(c.labels); i += (len(c.labels) + 9) / 10 {
		number := strings.TrimFunc(c.labels[i], func(r rune) bool { return r < '0' || r > '9' })
		tag(out, `<text x="%.1f" y="213" text-anchor="middle">%s</text>`, x(i), number)
	}
	tag(out, `<text x="%.0f" y="231" text-anchor="middle">%s</text>`, (left+right)/2, c.axis)
	for n, s := range c.series {
		// Side by side, so that one series' error bars do not hide another's.
		shift := 4 * (float64(n) - float64(len(c.series)-1)/2)
		radius := max(1.2, min(3.5, 60/float64(len(s.values))))
		var path strings.Builder
		tag(out, `<g class="s%d">`, n)
		pen := "M"
		for i, v := range s.values {
			if math.IsNaN(v) {
				pen = "M"
				continue
			}
			p, at := point{label: join(", ", s.name, c.labels[i]), value: v, interval: s.interval(i)}, x(i)+shift
			fmt.Fprintf(&path, "%s%.1f %.1f", pen, at, y(v))
			pen = "L"
			if p.interval != nil {
				highCap := when(p.interval.High <= ticks*step, "m-3 0h6")
				tag(out, `<path class="error" d="M%.1f %.1fh6m-3 0V%.1f%s"/>`, at-3, y(p.interval.Low), y(p.interval.High), highCap)
			}
			tag(out, `<circle cx="%.1f" cy="%.1f" r="%.1f"><title>%s</title></circle>`, at, y(v), radius, p.tip())
		}
		tag(out, `<path d="%s"/></g>`, path.String())
	}
	tag(out, "</svg>")
}

func (c chart) legend(out *strings.Builder) {
	for n, s := range c.series {
		if s.name != "" {
			tag(out, `<span class="s%d">● %s</span>`, n%mostSeries, s.name)
		}
	}
}
