package report

import (
	_ "embed"
	"fmt"
	"html"
	"math"
	"strings"

	"llmtop/internal/sample"
	"llmtop/internal/units"
)

//go:embed page.css
var style string

// tag writes markup. Every argument that is text is escaped.
func tag(out *strings.Builder, markup string, args ...any) {
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = html.EscapeString(text)
		}
	}
	fmt.Fprintf(out, markup+"\n", args...)
}

var backticked = sample.Pattern("`(llmtop [a-z]+)`")

// prose is escaped text, in which the commands that llmtop's advice names are code.
func prose(text string) string {
	return backticked().ReplaceAllString(html.EscapeString(text), "<code>$1</code>")
}

func (d document) html(out *strings.Builder) {
	tag(out, `<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"><title>%s</title>`, d.title)
	out.WriteString("<style>\n" + style + "</style></head>\n")
	tag(out, "<body><header><h1>%s</h1>", d.title)
	for _, line := range d.lead {
		tag(out, "<p>%s</p>", line)
	}
	tag(out, "</header>")
	for _, s := range d.conclusionsFirst() {
		if s.detail {
			tag(out, "<details open><summary>%s</summary>", s.title)
			s.html(out)
			tag(out, "</details>")
		} else {
			tag(out, "<section><h2>%s</h2>", s.title)
			s.html(out)
			tag(out, "</section>")
		}
	}
	tag(out, "</body></html>")
}

func (s section) html(out *strings.Builder) {
	for _, line := range s.text {
		tag(out, "<p>%s</p>", line)
	}
	if t := s.table; len(t.rows) > 0 {
		tag(out, `<div class="scroll"><table><tr>`)
		for i, head := range t.heads {
			tag(out, `<th class="%s">%s</th>`, when(t.left(i), "text"), head)
		}
		for _, row := range t.rows {
			tag(out, "</tr><tr>")
			for i, text := range row {
				bad := text == "MISSED" || text == "worse" || strings.HasPrefix(text, "REGRESSION")
				tag(out, `<td class="%s">%s</td>`, join(" ", when(t.left(i), "text"), when(bad, "bad"), when(text == "met" || text == "better", "good")), text)
			}
		}
		tag(out, "</tr></table></div>")
	}
	if len(s.list) > 0 {
		tag(out, "<ul>")
		for _, item := range s.list {
			out.WriteString("<li>" + prose(item) + "</li>\n")
		}
		tag(out, "</ul>")
	}
	if len(s.code) > 0 {
		tag(out, "<pre>%s</pre>", strings.Join(s.code, "\n"))
	}
	if len(s.charts) > 0 {
		tag(out, `<div class="plots">`)
		for _, c := range s.charts {
			tag(out, "<figure><figcaption>%s</figcaption>", c.title)
			if c.shape == bars {
				c.svgBars(out)
			} else {
				c.thinned(240).svgLines(out)
			}
			tag(out, "</figure>")
		}
		tag(out, "</div>")
	}
}

const plotWidth = 500

func (c chart) svgBars(out *strings.Builder) {
	const row = 24
	points, most, longest := c.points(), c.most(), 0
	for _, p := range points {
		longest = max(longest, len([]rune(clip(p.label, 36))))
	}
	left := 7*longest + 24
	tag(out, `<svg role="img" aria-label="%s" viewBox="0 0 %d %d">`, c.title, plotWidth, row*len(points)+8)
	for i, p := range points {
		y, length := row*i+8, p.value/most*float64(plotWidth-left-56)
		tag(out, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+13, clip(p.label, 36))
		tag(out, `<rect class="s0" x="%d" y="%d" width="%.1f" height="17" rx="2"><title>%s</title></rect>`, left, y, length, p.label)
		tag(out, `<text x="%.1f" y="%d">%s</text>`, float64(left)+length+6, y+13, units.Number(p.value))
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
	const left, right, top, bottom = 56.0, plotWidth - 24.0, 12.0, 196.0
	step := tick(max(c.most(), 1e-3))
	ticks := max(1, math.Ceil(c.most()/step))
	x := func(i int) float64 { return left + (right-left)*float64(i)/float64(max(1, len(c.labels)-1)) }
	y := func(v float64) float64 { return bottom - (bottom-top)*v/(ticks*step) }
	tag(out, `<svg role="img" aria-label="%s" viewBox="0 0 %d 236">`, c.title, plotWidth)
	for i := range int(ticks) + 1 {
		level := float64(i) * step
		tag(out, `<line x1="%.0f" x2="%.0f" y1="%.1f" y2="%.1f"/>`, left, right, y(level), y(level))
		tag(out, `<text x="%.0f" y="%.1f" text-anchor="end">%.6g</text>`, left-8, y(level)+4, level)
	}
	for i := 0; i < len(c.labels); i += (len(c.labels) + 9) / 10 {
		level, _, _ := strings.Cut(c.labels[i], " ")
		tag(out, `<text x="%.1f" y="213" text-anchor="middle">%s</text>`, x(i), level)
	}
	tag(out, `<text x="%.0f" y="231" text-anchor="middle">%s</text>`, (left+right)/2, c.axis)
	for n, s := range c.series {
		var path strings.Builder
		tag(out, `<g class="s%d">`, n)
		pen := "M"
		for i, v := range s.values {
			if math.IsNaN(v) {
				pen = "M"
				continue
			}
			fmt.Fprintf(&path, "%s%.1f %.1f", pen, x(i), y(v))
			pen = "L"
			tag(out, `<circle cx="%.1f" cy="%.1f" r="%.1f"><title>%s: %s</title></circle>`, x(i), y(v), max(1.2, min(3.5, 60/float64(len(s.values)))), join(", ", s.name, c.labels[i]), units.Number(v))
		}
		tag(out, `<path d="%s"/></g>`, path.String())
	}
	tag(out, "</svg>")
	for n, s := range c.series {
		if s.name != "" {
			tag(out, `<span class="s%d">● %s</span>`, n, s.name)
		}
	}
}
