package draw

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/text/unicode/norm"
)

// Span is text in one ink.
type Span struct {
	Ink  Ink
	Text string
}

// Line is a row of text.
type Line []Span

// Say begins a line.
func Say(i Ink, text string) Line { return append(make(Line, 0, 3), Span{i, text}) }

// Add is the line with more text. As with append, the line that it was called on is not to be used again.
func (l Line) Add(i Ink, text string) Line { return append(l, Span{i, text}) }

// Width is in cells.
func (l Line) Width() int {
	width := 0
	for _, s := range l {
		width += Width(s.Text)
	}
	return width
}

// String is the text without its inks.
func (l Line) String() string {
	var text strings.Builder
	for _, s := range l {
		text.WriteString(s.Text)
	}
	return text.String()
}

// ownSymbol is true of the screen's lines, blocks and dots, which are all one cell wide.
func ownSymbol(r rune) bool {
	return (r >= '─' && r <= '▟') || isBraille(r) || strings.ContainsRune("·–■●○×▸◂↑↓←→°…", r)
}

// narrow is true of text in which each character is known to fill one cell, as nearly all text is.
func narrow(text string) bool {
	for _, r := range text {
		printableASCII := r >= ' ' && r <= '~'
		if !printableASCII && !ownSymbol(r) {
			return false
		}
	}
	return true
}

// Printable is text whose every character fills cells of its own. Controls and combining marks are
// left out. What terminals disagree on the width of, such as flags and skin tones, becomes "?".
func Printable(text string) string {
	if narrow(text) {
		return text
	}
	return strings.Map(func(r rune) rune {
		glyph := string(r)
		switch {
		case !unicode.In(r, unicode.L, unicode.N, unicode.P, unicode.S, unicode.Zs):
			return -1
		case r == utf8.RuneError, ansi.StringWidth(glyph) != ansi.StringWidthWc(glyph):
			return '?'
		case ansi.StringWidth(glyph) == 0, joinsNeighbours(glyph):
			return '?'
		}
		return r
	}, norm.NFC.String(text))
}

func joinsNeighbours(glyph string) bool {
	for _, pair := range [...]string{glyph + glyph, "a" + glyph} {
		first, _ := ansi.FirstGraphemeCluster(pair, ansi.GraphemeWidth)
		if first == pair {
			return true
		}
	}
	return false
}

// Width is how many cells text fills.
func Width(text string) int {
	if narrow(text) {
		return utf8.RuneCountInString(text)
	}
	return ansi.StringWidth(Printable(text))
}

// PadRight fills text up to a width with spaces after it.
func PadRight(text string, width int) string { return text + spaces(width-Width(text)) }

// PadLeft fills text up to a width with spaces before it.
func PadLeft(text string, width int) string { return spaces(width-Width(text)) + text }

func spaces(n int) string { return strings.Repeat(" ", max(0, n)) }

// Shorten cuts text to a width, and marks the cut.
func Shorten(text string, width int) string {
	if Width(text) <= width {
		return text
	}
	return ansi.Truncate(Printable(text), width, "…")
}

// ShortenName cuts a server's name in the middle. Such names differ at their ends,
// so a last word, such as a port, stays whole where it can.
func ShortenName(name string, width int) string {
	whole := Width(name)
	if whole <= width {
		return name
	}
	name = Printable(name)
	lastSpace := strings.LastIndexByte(name, ' ')
	if lastSpace > 0 {
		head := width - Width(name[lastSpace:])
		if head >= width/2 {
			return Shorten(name[:lastSpace], head) + name[lastSpace:]
		}
	}
	return Shorten(name, width/3) + ansi.TruncateLeft(name, whole-(width-width/3), "")
}

// Fit joins the parts that there is room for, the first ones first. The very first is always kept.
func Fit(width int, gap string, parts ...Line) Line {
	var joined Line
	used := 0
	for _, part := range parts {
		n := part.Width()
		switch {
		case n == 0:
		case used == 0:
			joined = append(joined, part...)
			used = n
		case used+Width(gap)+n <= width:
			joined = append(joined.Add(Faint, gap), part...)
			used += Width(gap) + n
		}
	}
	return joined
}

// Flow joins parts into as many lines as they need.
func Flow(width int, gap string, parts ...Line) []Line {
	var lines []Line
	for _, part := range parts {
		last := len(lines) - 1
		switch {
		case part.Width() == 0:
		case last >= 0 && lines[last].Width()+Width(gap)+part.Width() <= width:
			lines[last] = append(lines[last].Add(Faint, gap), part...)
		default:
			lines = append(lines, slices.Clone(part))
		}
	}
	return lines
}

// Wrap breaks text into lines behind a lead, by whose width the later lines are indented.
func Wrap(width int, lead Line, i Ink, text string) []Line {
	indent := lead.Width()
	room := max(width-indent, 8)
	text = strings.TrimSpace(Printable(text))
	if Width(text) > room {
		// Wrap breaks a line after a hyphen, which would split a flag: a letter stands in for it meanwhile.
		const standIn = "ǂ"
		text = ansi.Wrap(strings.ReplaceAll(text, "-", standIn), room, "")
		text = strings.ReplaceAll(text, standIn, "-")
	}
	var lines []Line
	for row := range strings.SplitSeq(text, "\n") {
		lines = append(lines, slices.Clone(lead).Add(i, row))
		lead = Say(Plain, spaces(indent))
	}
	return lines
}

// AtMost keeps the first n lines, and marks a cut.
func AtMost(n int, lines []Line) []Line {
	if len(lines) <= n {
		return lines
	}
	return append(lines[:n-1], lines[n-1].Add(Dim, "…"))
}
