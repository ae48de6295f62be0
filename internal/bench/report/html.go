package report

import (
	_ "embed"
	"fmt"
	"html"
	"strings"

	"llmtop/internal/text"
)

//go:embed page.css
var style string

// tag writes markup. Every argument that is text is escaped.
func tag(out *strings.Builder, markup string, args ...any) {
	for i, arg := range args {
		text, ok := arg.(string)
		if ok {
			args[i] = html.EscapeString(text)
		}
	}
	fmt.Fprintf(out, markup+"\n", args...)
}

var backticked = text.Pattern("`(llmtop [a-z]+)`")

// prose is escaped text, in which the commands that llmtop's advice names are code.
func prose(text string) string {
	return backticked().ReplaceAllString(html.EscapeString(text), "<code>$1</code>")
}

// longFact is the length past which a fact gets a line to itself.
const longFact = 48

func (d document) html(out *strings.Builder) {
	tag(out, `<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"><title>%s</title>`, d.title)
	out.WriteString("<style>\n" + style + "</style></head>\n")
	tag(out, "<body><header><h1>%s</h1>", d.title)
	for _, line := range d.lead {
		tag(out, "<p>%s</p>", line)
	}
	if len(d.facts) > 0 {
		tag(out, "<dl>")
		for _, fact := range d.facts {
			tag(out, `<div class="%s"><dt>%s</dt><dd>%s</dd></div>`, when(len(fact.Value) > longFact, "long"), fact.Name, fact.Value)
		}
		tag(out, "</dl>")
	}
	tag(out, "</header>")
	for _, s := range d.conclusionsFirst() {
		if s.detail {
			tag(out, "<details open><summary>%s</summary>", s.title)
			s.html(out)
			tag(out, "</details>")
		} else {
			tag(out, `<section class="%s"><h2>%s</h2>`, when(s.place == placeVerdict, "verdict"), s.title)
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
	t := s.table
	if len(t.rows) > 0 {
		tag(out, `<div class="scroll"><table><tr>`)
		for i, head := range t.heads {
			tag(out, `<th class="%s">%s</th>`, when(t.left(i), "text"), head)
		}
		for _, row := range t.rows {
			tag(out, "</tr><tr>")
			for i, text := range row {
				cellHTML(out, text, t.left(i))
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
			c.legend(out)
			tag(out, "</figure>")
		}
		tag(out, "</div>")
	}
}

func cellHTML(out *strings.Builder, text string, left bool) {
	bad := text == missedWord || text == worseWord || strings.HasPrefix(text, regressionWord)
	good := text == metWord || text == betterWord
	class := join(" ", when(left, "text"), when(bad, "bad"), when(good, "good"))
	interval := strings.IndexAny(text, "±(")
	if interval > 0 && !left {
		tag(out, `<td class="%s">%s<small>%s</small></td>`, class, text[:interval], text[interval:])
		return
	}
	tag(out, `<td class="%s">%s</td>`, class, text)
}
