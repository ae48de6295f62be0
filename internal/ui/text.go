package ui

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// span is text in one ink.
type span struct {
	ink  ink
	text string
}

// line is a row of text.
type line []span

func say(i ink, text string) line { return line{{i, text}} }

func (l line) add(i ink, text string) line { return append(l, span{i, text}) }

func (l line) width() (w int) {
	for _, s := range l {
		w += width(s.text)
	}
	return w
}

// glyphs splits text into what fills cells, with the width of each. Controls are
// left out, and a cluster whose width terminals disagree on gives its first letter.
func glyphs(s string) iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		for s := s; s != ""; {
			r, size := utf8.DecodeRuneInString(s)
			glyph, w := s[:size], 1
			if next, _ := utf8.DecodeRuneInString(s[size:]); r < ' ' || r > '~' || size < len(s) && next > '~' {
				glyph, w = cluster(s, r, size)
			}
			if s = s[max(size, len(glyph)):]; w > 0 && !yield(glyph, w) {
				return
			}
		}
	}
}

// ownSymbol is true of the screen's lines, blocks and dots: most of what is not ASCII, and all one cell wide.
func ownSymbol(r rune) bool { return r >= '─' && r <= '▟' || r == '·' || r == '–' }

func cluster(s string, first rune, size int) (string, int) {
	switch {
	case ownSymbol(first) || strings.ContainsRune("●○×▸↑↓←→°…", first): // in every frame, and not worth looking up
		return s[:size], 1
	case first == utf8.RuneError:
		return "?", 1
	case !unicode.In(first, unicode.L, unicode.N, unicode.P, unicode.S, unicode.Zs):
		return "", 0
	}
	w := ansi.StringWidth(s[:size])
	if w != ansi.StringWidthWc(s[:size]) || joinsNeighbours(s[:size]) {
		return "?", 1
	}
	end := size
	for _, r := range s[size:] {
		if !unicode.Is(unicode.Mn, r) || unicode.Is(unicode.Variation_Selector, r) || end > 16 {
			break
		}
		end += utf8.RuneLen(r)
	}
	if end > size && (ansi.StringWidth(s[:end]) != w || ansi.StringWidthWc(s[:end]) != w) {
		end = size
	}
	return s[:end], w
}

// joinsNeighbours is true of flags' letters, skin tones and the like, which change the cell beside them.
func joinsNeighbours(glyph string) bool {
	if glyph[0] <= '~' {
		return false
	}
	for _, pair := range [...]string{glyph + glyph, "a" + glyph} {
		if first, _ := ansi.FirstGraphemeCluster(pair, ansi.GraphemeWidth); first == pair {
			return true
		}
	}
	return false
}

func width(s string) (w int) {
	// Most text is printable ASCII. The last such letter may carry a mark, so it goes with the rest.
	for w < len(s) && s[w] >= ' ' && s[w] <= '~' {
		w++
	}
	if w == len(s) {
		return w
	}
	w = max(w-1, 0)
	for _, n := range glyphs(s[w:]) {
		w += n
	}
	return w
}

func padRight(s string, w int) string { return s + strings.Repeat(" ", max(0, w-width(s))) }
func padLeft(s string, w int) string  { return strings.Repeat(" ", max(0, w-width(s))) + s }

// middleCut shortens a server's name to w cells. Such names differ at their ends,
// so a last word, such as a port, stays whole where it can.
func middleCut(name string, w int) string {
	n := ansi.StringWidth(name)
	if n <= w {
		return name
	}
	if i := strings.LastIndexByte(name, ' '); i > 0 {
		if head := w - ansi.StringWidth(name[i:]); head >= w/2 {
			return ansi.Truncate(name[:i], head, "…") + name[i:]
		}
	}
	return ansi.Truncate(name, w/3, "…") + ansi.TruncateLeft(name, n-(w-w/3), "")
}

// fit joins the parts that there is room for, the first ones first. The very
// first is always kept.
func fit(w int, gap string, parts ...line) (joined line) {
	used := 0
	for _, p := range parts {
		switch n := p.width(); {
		case n == 0:
		case used == 0:
			joined, used = append(joined, p...), n
		case used+width(gap)+n <= w:
			joined, used = append(joined.add(faint, gap), p...), used+width(gap)+n
		}
	}
	return joined
}

// wrap breaks text into lines of at most w cells, behind a lead that the later lines are indented by.
func wrap(w int, lead line, i ink, text string) (lines []line) {
	indent := lead.width()
	room := max(w-indent, 8)
	var row strings.Builder
	used := 0
	flush := func() {
		lines = append(lines, append(lead[:len(lead):len(lead)], span{i, row.String()}))
		lead, used = say(plain, strings.Repeat(" ", indent)), 0
		row.Reset()
	}
	for word := range strings.FieldsSeq(text) {
		if n := width(word); used > 0 && used+1+n > room {
			flush()
		} else if used > 0 {
			word = " " + word
		}
		for glyph, n := range glyphs(word) {
			if used+n > room {
				flush()
			}
			row.WriteString(glyph)
			used += n
		}
	}
	flush()
	return lines
}

// atMost keeps the first n wrapped lines, and marks a cut.
func atMost(n int, lines []line) []line {
	if len(lines) > n {
		lines = append(lines[:n-1], lines[n-1].add(dim, "…"))
	}
	return lines
}

// flow joins parts into as many lines of at most w cells as they need.
func flow(w int, gap string, parts []line) (lines []line) {
	for _, p := range parts {
		switch last := len(lines) - 1; {
		case p.width() == 0:
		case last >= 0 && lines[last].width()+width(gap)+p.width() <= w:
			lines[last] = append(lines[last].add(faint, gap), p...)
		default:
			lines = append(lines, p[:len(p):len(p)])
		}
	}
	return lines
}

// shorten cuts a name to w cells.
func shorten(s string, w int) string { return ansi.Truncate(s, w, "…") }
