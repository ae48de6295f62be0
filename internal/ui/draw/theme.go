package draw

import (
	"image/color"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"
)

// An Ink is the role of a piece of text. The theme gives it a colour.
type Ink uint8

// The inks of text and borders.
const (
	Plain Ink = iota
	Strong
	Dim
	Faint
	Border
	// Track is the empty part of a bar.
	Track
	Accent
	Good
	Warn
	Bad
	firstHue
)

const (
	// shades is how many a hue has: itself, and then ever nearer to the background.
	shades = 4
	// hueInks adds those of a panel's title and of its border.
	hueInks = shades + 2
)

// Each kind of figure has a hue, which is the same in every view.
const (
	Decode Ink = firstHue + iota*hueInks
	Prompt
	Memory
	Ceiling
	Context
	Load
	inks
)

// Shade is a hue, from 0 to 3 steps nearer to the background. An ink that is no hue has one shade.
func (i Ink) Shade(steps int) Ink {
	if i < firstHue {
		return i
	}
	return i + Ink(min(steps, shades-1))
}

// Title is a hue in bold.
func (i Ink) Title() Ink {
	if i < firstHue {
		return i
	}
	return i + shades
}

// Edge is the border of a hue's panel.
func (i Ink) Edge() Ink {
	if i < firstHue {
		return Border
	}
	return i + shades + 1
}

// Pressure is the ink of something that should not fill up.
func Pressure(share float64, calm Ink) Ink {
	switch {
	case share >= 0.95:
		return Bad
	case share >= 0.85:
		return Warn
	}
	return calm
}

// A Paper is the role of a background.
type Paper uint8

// The papers.
const (
	Blank Paper = iota
	Selected
	Alarm
	Caution
	// Tab is behind the name of the open view.
	Tab
	papers
)

// swatch is a colour on a dark and on a light terminal with 256 colours, and on one with 16.
// Colours from the 256 take half the bytes of RGB, and ssh seldom passes on that a terminal has more.
type swatch struct {
	dark, light, basic int
	bold, faint        bool
}

// own stands for the terminal's own colour.
const own = -1

var textSwatches = [firstHue]swatch{
	Plain:  {dark: own, light: own, basic: own},
	Strong: {dark: own, light: own, basic: own, bold: true},
	Dim:    {dark: 248, light: 241, basic: own},
	Faint:  {dark: 243, light: 244, basic: own, faint: true},
	Border: {dark: 239, light: 251, basic: own, faint: true},
	Track:  {dark: 236, light: 254, basic: own, faint: true},
	Accent: {dark: 80, light: 30, basic: 6, bold: true},
	Good:   {dark: 114, light: 28, basic: 2},
	Warn:   {dark: 221, light: 130, basic: 3},
	Bad:    {dark: 203, light: 160, basic: 1, bold: true},
}

// ramps are each hue's shades, title and border, in the hues' order.
var ramps = [...]struct {
	dark, light [hueInks]int
	basic       int
}{
	{[hueInks]int{87, 44, 37, 30, 80, 66}, [hueInks]int{30, 37, 73, 116, 30, 109}, 6},
	{[hueInks]int{213, 177, 134, 97, 177, 96}, [hueInks]int{127, 134, 176, 183, 127, 182}, 5},
	{[hueInks]int{117, 75, 68, 25, 75, 60}, [hueInks]int{25, 32, 75, 153, 25, 110}, 12},
	{[hueInks]int{222, 215, 173, 130, 215, 95}, [hueInks]int{166, 172, 215, 223, 166, 180}, 3},
	{[hueInks]int{183, 147, 104, 61, 147, 60}, [hueInks]int{55, 62, 104, 147, 55, 146}, 5},
	{[hueInks]int{156, 114, 71, 65, 114, 65}, [hueInks]int{28, 71, 114, 151, 28, 108}, 2},
}

func (i Ink) swatch() swatch {
	if i < firstHue {
		return textSwatches[i]
	}
	ramp := ramps[(i-firstHue)/hueInks]
	shade := (i - firstHue) % hueInks
	s := swatch{dark: ramp.dark[shade], light: ramp.light[shade], basic: ramp.basic}
	s.bold = shade == shades
	s.faint = shade == shades-1 || shade == shades+1
	return s
}

// Theme turns roles into what one terminal can show.
type Theme struct {
	Look
	// starts are the sequences that begin each ink on each paper, whatever came before.
	starts [papers][inks]string
}

// NewTheme returns the theme for a terminal.
func NewTheme(look Look) *Theme {
	t := &Theme{Look: look}
	for paper := range papers {
		for ink := range inks {
			start, _, _ := strings.Cut(t.styleOn(paper, ink).Render("x"), "x")
			t.starts[paper][ink] = strings.Replace(start, "\x1b[", "\x1b[0;", 1)
			if start == "" {
				t.starts[paper][ink] = ansi.ResetStyle
			}
		}
	}
	return t
}

// Color is an ink's colour.
func (t *Theme) Color(i Ink) color.Color { return t.pick(i.swatch()) }

// Style is an ink as lipgloss and bubbles take it.
func (t *Theme) Style(i Ink) lipgloss.Style {
	s := i.swatch()
	return lipgloss.NewStyle().Foreground(t.pick(s)).Bold(s.bold).Faint(s.faint && !t.Rich())
}

func (t *Theme) pick(s swatch) color.Color {
	n := s.basic
	switch {
	case t.Profile < colorprofile.ANSI:
		n = own
	case t.Rich() && t.Dark:
		n = s.dark
	case t.Rich():
		n = s.light
	}
	switch {
	case n == own:
		return lipgloss.NoColor{}
	case n < 16:
		return ansi.BasicColor(n)
	}
	return lipgloss.ANSIColor(n)
}

// SelectedStyle is an ink in a list's selected row.
func (t *Theme) SelectedStyle(i Ink) lipgloss.Style {
	style := t.Style(i).Background(t.pick(swatch{dark: 236, light: 254, basic: own}))
	if t.Rich() && i.swatch().dark == own {
		// The terminal's own colour may not show on this paper, if its background was guessed wrong.
		return style.Foreground(t.pick(swatch{dark: 255, light: 234}))
	}
	return style
}

func (t *Theme) styleOn(paper Paper, i Ink) lipgloss.Style {
	band := lipgloss.NewStyle().Bold(i.swatch().bold)
	switch {
	case paper == Blank:
		return t.Style(i)
	case paper == Selected:
		return t.SelectedStyle(i)
	case paper == Tab && t.Rich():
		return band.Bold(true).Foreground(t.pick(swatch{dark: 16, light: 231})).Background(t.Color(Accent))
	case paper == Tab:
		return t.Style(Accent).Reverse(true)
	case paper == Caution && t.Rich():
		return band.Foreground(lipgloss.ANSIColor(16)).Background(lipgloss.ANSIColor(220))
	case paper == Caution:
		return band.Foreground(t.Color(Warn)).Reverse(true)
	case t.Rich():
		return band.Foreground(lipgloss.ANSIColor(231)).Background(lipgloss.ANSIColor(124))
	case t.Profile == colorprofile.ANSI: // black on the console's dark red cannot be read
		return band.Foreground(ansi.BrightWhite).Background(ansi.Red)
	}
	return band.Reverse(true)
}

// plainTrack is the empty part of a bar, where its colour alone would not tell it from the rest.
const plainTrack = '·'

// Render gives a line as styled text, for lipgloss and bubbles to lay out.
func (t *Theme) Render(l Line) string {
	var out strings.Builder
	for _, s := range l {
		out.WriteString(t.starts[Blank][s.Ink])
		if s.Ink == Track && !t.Solid() {
			s.Text = strings.Repeat(string(plainTrack), Width(s.Text))
		}
		out.WriteString(Printable(s.Text))
	}
	if len(l) > 0 {
		out.WriteString(ansi.ResetStyle)
	}
	return out.String()
}

// RenderAll is Render for each of some lines.
func (t *Theme) RenderAll(lines []Line) []string {
	rows := make([]string, len(lines))
	for i, l := range lines {
		rows[i] = t.Render(l)
	}
	return rows
}
