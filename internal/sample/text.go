package sample

import (
	"strings"
	"unicode"
)

// MaxText is the most characters kept of a name or a message from outside.
const MaxText = 400

var escapeSequence = Pattern(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\))`)

// Clean makes text from outside one printable line of bounded length.
func Clean(s string) string { return clean(s, MaxText) }

func withoutEscapes(s string) string {
	if !strings.Contains(s, "\x1b") {
		return s
	}
	return escapeSequence().ReplaceAllString(s, "")
}

func clean(s string, most int) string {
	s = withoutEscapes(s)
	n := 0
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		switch n++; {
		case n > most:
			return -1
		case n == most:
			return '…'
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsGraphic(r): // controls, and the marks that reorder text
			return -1
		}
		return r
	}, s))
}
