// Package text makes text safe to show and store: it cleans what comes from outside, masks secrets,
// and lines up plain tables. Package format, under it, writes figures.
package text

import (
	"strings"
	"unicode"
)

// MaxText is the most characters kept of a name or a message from outside.
const MaxText = 400

var escapeSequence = Pattern(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\))`)

// Clean makes text from outside one printable line of bounded length.
func Clean(s string) string { return clean(s, MaxText) }

// CleanTo is Clean with another bound. It is quick for text that is clean already.
func CleanTo(s string, most int) string {
	isUnusual := func(r rune) bool { return r < ' ' || r > '~' }
	if len(s) < most && !strings.ContainsFunc(s, isUnusual) {
		return s
	}
	return clean(s, most)
}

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
		n++
		switch {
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
