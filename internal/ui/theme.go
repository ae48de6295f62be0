package ui

import (
	"image/color"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"
)

// An ink is the role of a piece of text; the theme gives it a colour.
type ink uint8

const (
	plain ink = iota
	strong
	dim
	faint
	border
	accent
	good
	warn
	bad
	// Each figure has a hue, followed by the shade under its line.
	decodeHue
	_
	promptHue
	_
	memoryHue
	_
	ceilingHue
	_
	slotsHue
	_
	cpuHue
	_
	inks
)

func (hue ink) shade() ink { return hue + 1 }

// A paper is the role of a background.
type paper uint8

const (
	blank paper = iota
	selected
	alarm
	caution
	caret
	papers
)

// swatch is a colour on a dark and on a light terminal with 256 colours, and on
// one with 16; -1 is the terminal's own. Colours from the 256 cost half the bytes of RGB.
type swatch struct {
	dark, light, basic int
	bold, faint        bool
}

var swatches = [inks]swatch{
	plain:  {dark: -1, light: -1, basic: -1},
	strong: {dark: -1, light: -1, basic: -1, bold: true},
	dim:    {dark: 247, light: 241, basic: -1},
	faint:  {dark: 243, light: 245, basic: -1, faint: true},
	border: {dark: 239, light: 250, basic: -1, faint: true},
	accent: {dark: 80, light: 30, basic: 6, bold: true},
	good:   {dark: 114, light: 28, basic: 2},
	warn:   {dark: 221, light: 130, basic: 3},
	bad:    {dark: 203, light: 160, basic: 1, bold: true},

	decodeHue: {dark: 80, light: 30, basic: 6}, decodeHue + 1: {dark: 23, light: 116, basic: 6, faint: true},
	promptHue: {dark: 177, light: 91, basic: 5}, promptHue + 1: {dark: 96, light: 183, basic: 5, faint: true},
	memoryHue: {dark: 75, light: 26, basic: 12}, memoryHue + 1: {dark: 24, light: 153, basic: 12, faint: true},
	ceilingHue: {dark: 215, light: 166, basic: 3}, ceilingHue + 1: {dark: 94, light: 223, basic: 3, faint: true},
	slotsHue: {dark: 147, light: 61, basic: 5}, slotsHue + 1: {dark: 60, light: 189, basic: 5, faint: true},
	cpuHue: {dark: 114, light: 28, basic: 2}, cpuHue + 1: {dark: 65, light: 151, basic: 2, faint: true},
}

// pen is an ink on a paper.
type pen struct {
	// start is the sequence that begins it.
	start string
	// A coloured pen sets the text's colour, and a heavy one something else: it needs a reset after it.
	coloured, heavy bool
}

// theme turns roles into what one terminal can show.
type theme struct {
	pens  [papers][inks]pen
	ascii bool
}

func newTheme(l look) *theme {
	t, rich := &theme{ascii: l.ascii}, l.rich()
	pick := func(s swatch) color.Color {
		n := s.basic
		switch {
		case l.profile < colorprofile.ANSI:
			n = -1
		case rich && l.dark:
			n = s.dark
		case rich:
			n = s.light
		}
		switch {
		case n < 0:
			return lipgloss.NoColor{}
		case n < 16:
			return ansi.BasicColor(n)
		}
		return lipgloss.ANSIColor(n)
	}
	for i, s := range swatches {
		style := lipgloss.NewStyle().Foreground(pick(s)).Bold(s.bold).Faint(s.faint && !rich)
		on := [papers]lipgloss.Style{
			blank:    style,
			caret:    lipgloss.NewStyle().Reverse(true),
			selected: style.Background(pick(swatch{dark: 236, light: 254, basic: -1})),
			caution:  lipgloss.NewStyle().Bold(s.bold).Foreground(pick(swatch{basic: 3})).Reverse(true),
			alarm:    lipgloss.NewStyle().Bold(s.bold).Foreground(pick(swatch{basic: 1})).Reverse(true),
		}
		if rich && s.dark < 0 { // the terminal's own colour may not show on this paper, if its background was guessed wrong
			on[selected] = on[selected].Foreground(pick(swatch{dark: 255, light: 234}))
		}
		if l.profile == colorprofile.ANSI { // black on the console's dark red cannot be read
			on[alarm] = on[alarm].Reverse(false).Foreground(ansi.BrightWhite).Background(ansi.Red)
		}
		if rich {
			on[caution] = on[caution].Reverse(false).Foreground(lipgloss.ANSIColor(16)).Background(lipgloss.ANSIColor(220))
			on[alarm] = on[alarm].Reverse(false).Foreground(lipgloss.ANSIColor(231)).Background(lipgloss.ANSIColor(124))
		}
		for p, style := range on {
			start, _, _ := strings.Cut(style.Render("x"), "x")
			t.pens[p][i] = pen{start, style.GetForeground() != lipgloss.NoColor{}, paper(p) != blank || style.GetBold() || style.GetFaint()}
		}
	}
	return t
}
