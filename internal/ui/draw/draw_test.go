package draw

import (
	"strings"
	"testing"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

func TestLocaleAndBackgroundComeFromTheEnvironment(t *testing.T) {
	for environ, want := range map[string][2]bool{
		"":                           {true, false},
		"LANG=en_US.UTF-8":           {true, false},
		"LANG=en_US.UTF-8 LC_ALL=C":  {true, true},
		"LANG=C.UTF-8 TERM=linux":    {true, true},
		"LANG=de_DE.ISO-8859-1":      {true, true},
		"LANG=C.utf8 COLORFGBG=0;15": {false, false},
	} {
		look := LookOf(strings.Fields(environ))
		if got := [2]bool{look.Dark, look.ASCII}; got != want {
			t.Errorf("%q gives dark, ASCII = %v, want %v", environ, got, want)
		}
	}
}

func TestStackKeepsItsWidthAndItsProportions(t *testing.T) {
	bar := Stack(10, 100, Part{Size: 58, Glyph: "a"}, Part{Size: 0.1, Glyph: "b"}, Part{Glyph: "c"}, Part{Size: 22, Glyph: "d"})
	if got := ansi.Strip(NewTheme(Look{}).Render(bar)); got != "aaaaaadd··" {
		t.Errorf("got %q", got)
	}
	bar = Stack(4, 1000, Part{Size: 1, Glyph: "a"}, Part{Size: 99, Glyph: "b"})
	if got := ansi.Strip(NewTheme(Look{}).Render(bar)); got != "b···" {
		t.Errorf("a bar of one cell is %q", got)
	}
}

func FuzzTextStaysInItsCells(f *testing.F) {
	for _, seed := range []string{"plain", "通义e\u0301👩‍💻🇩🇪", "\x1b]0;x\a\xff\u202e", strings.Repeat("界", 10)} {
		f.Add(seed)
	}
	theme := NewTheme(Look{})
	f.Fuzz(func(t *testing.T, text string) {
		var c Canvas
		c.Write(c.Reset(20, 1).From(1), Say(Plain, text))
		row := c.Render(theme)
		control := strings.ContainsFunc(row, func(r rune) bool { return !unicode.IsGraphic(r) })
		if control || ansi.StringWidth(row) != 20 || len(ToASCII(row)) != 20 {
			t.Fatalf("%+q is drawn as %+q", text, row)
		}
	})
}
