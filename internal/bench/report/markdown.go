package report

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"

	"llmtop/internal/text"
)

// active is what Markdown would act on.
var active = strings.NewReplacer(
	"&", "&amp;", "<", "&lt;", ">", "&gt;", `\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "|", `\|`,
	"~", `\~`, "$", `\$`, "#", `\#`,
)

// links are what a forge acts on within HTML too.
var links = strings.NewReplacer("@", "@&#8203;", "://", ":&#8203;//", "www.", "www&#8203;.")

var listMark = text.Pattern(`^(\d*)([-+=.)])( |$|[-=])`)

func inert(text string) string { return links.Replace(active.Replace(text)) }

// paragraph is inert also at the start of a line.
func paragraph(text string) string { return listMark().ReplaceAllString(inert(text), `$1\$2$3`) }

// conclusionsFirst orders the sections for a page.
func (d document) conclusionsFirst() []section {
	order := func(s section) place {
		if s.detail {
			return placeBody + 1
		}
		return s.place
	}
	return slices.SortedStableFunc(slices.Values(d.sections), func(a, b section) int { return cmp.Compare(order(a), order(b)) })
}

func (d document) markdown(out *strings.Builder) {
	fmt.Fprintf(out, "## %s\n\n", inert(d.title))
	for _, line := range d.leadAndFacts() {
		fmt.Fprintf(out, "%s\n\n", paragraph(line))
	}
	for _, s := range d.conclusionsFirst() {
		if s.detail {
			fmt.Fprintf(out, "<details><summary>%s</summary>\n\n", links.Replace(html.EscapeString(s.title)))
		} else {
			fmt.Fprintf(out, "### %s\n\n", inert(s.title))
		}
		for _, line := range s.text {
			fmt.Fprintf(out, "%s\n\n", paragraph(line))
		}
		s.table.markdown(out)
		for _, item := range s.list {
			fmt.Fprintf(out, "- %s\n", paragraph(item))
		}
		out.WriteString(when(len(s.list) > 0, "\n"))
		code := strings.Join(s.code, "\n")
		if code != "" {
			fence := "```"
			for strings.Contains(code, fence) {
				fence += "`"
			}
			fmt.Fprintf(out, "%stext\n%s\n%s\n\n", fence, code, fence)
		}
		for _, c := range s.charts {
			c.mermaid(out)
		}
		out.WriteString(when(s.detail, "</details>\n\n"))
	}
}

func (t table) markdown(out *strings.Builder) {
	if len(t.rows) == 0 {
		return
	}
	row := func(cells []string) {
		for _, text := range cells {
			out.WriteString("| " + inert(text) + " ")
		}
		out.WriteString("|\n")
	}
	row(t.heads)
	for i := range t.heads {
		out.WriteString("|---" + when(!t.left(i), ":"))
	}
	out.WriteString("|\n")
	for _, cells := range t.rows {
		row(cells)
	}
	out.WriteString("\n")
}

// Mermaid has no escape for a quote, and reads comments and directives within one.
var unsafeLabel = text.Pattern(`[^\pL\pN ,.:=+/()_-]`)

func quoted(label string) string {
	return `"` + unsafeLabel().ReplaceAllString(strings.ReplaceAll(label, "%", "percent"), " ") + `"`
}

const mostBars = 32

// palette replaces Mermaid's own, whose first colour hardly shows on white.
const palette = `%%{init: {"themeVariables": {"xyChart": {"plotColorPalette": "#3b82f6"}}}}%%`

// mermaid has no legend and no gaps, so it gets the known values as one series.
func (c chart) mermaid(out *strings.Builder) {
	mark, turn, axis := "bar", "", ""
	if c.shape == trace {
		c, mark, axis = c.thinned(24), "line", quoted(c.axis)+" "
	}
	points := c.points()
	if len(points) > mostBars {
		c.title, points = fmt.Sprintf("%s (the first %d)", c.title, mostBars), points[:mostBars]
	}
	var labels, values []string
	for _, p := range points {
		label := quoted(clip(p.label, 48))
		// Equal labels would share one place on the axis.
		for n := 2; slices.Contains(labels, label); n++ {
			label = quoted(fmt.Sprintf("%s (%d)", clip(p.label, 48), n))
		}
		labels, values = append(labels, label), append(values, fmt.Sprintf("%.2f", p.value))
	}
	if c.shape != trace && len(strings.Join(labels, "")) > 72 {
		turn = " horizontal"
	}
	fmt.Fprintf(out, "```mermaid\n%s\nxychart-beta%s\n  title %s\n  x-axis %s[%s]\n  y-axis 0 --> %.2f\n  %s [%s]\n```\n\n",
		palette, turn, quoted(c.title), axis, strings.Join(labels, ", "), max(0.01, c.most()*1.1), mark, strings.Join(values, ", "))
}
