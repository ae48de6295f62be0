package draw

import (
	"math/bits"
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"
)

// Look is what a terminal can show.
type Look struct {
	Profile     colorprofile.Profile
	Dark, ASCII bool
}

// Rich is true with 256 colours or more. With fewer, the terminal's own colours suit its background.
func (l Look) Rich() bool { return l.Profile >= colorprofile.ANSI256 }

// Solid is true where the parts of a bar can have one shape, and differ in colour alone.
func (l Look) Solid() bool { return l.Rich() && !l.ASCII }

// LookOf reads a look from the environment. Dark is a guess, until the terminal itself answers.
func LookOf(environ []string) Look {
	getenv := func(name string) string {
		value := ""
		for _, entry := range environ {
			rest, found := strings.CutPrefix(entry, name+"=")
			if found {
				value = rest
			}
		}
		return value
	}
	colours := getenv("COLORFGBG")
	light := strings.HasSuffix(colours, ";15") || strings.HasSuffix(colours, ";7")
	look := Look{Profile: colorprofile.Env(environ), Dark: !light, ASCII: onlyASCII(getenv)}
	if getenv("NO_COLOR") != "" {
		look.Profile = colorprofile.ASCII
	}
	return look
}

func onlyASCII(getenv func(string) string) bool {
	if getenv("TERM") == "linux" { // the console's font has no round corners or braille
		return true
	}
	for _, name := range []string{"LC_ALL", "LC_CTYPE", "LANG"} {
		locale := strings.ToLower(getenv(name))
		if locale != "" {
			return !strings.Contains(locale, "utf-8") && !strings.Contains(locale, "utf8")
		}
	}
	// Containers set no locale, and are looked at through a UTF-8 terminal.
	return strings.HasPrefix(getenv("TERM"), "vt")
}

// standIns are each an ASCII character, followed by the symbols that it stands for.
var standIns = [...]string{
	"+╭╮╰╯┤┼├┬┴±▒", "-─╌–▄▃", "|│┊", "=━▅▆▓", "#▇█■▉▊▋▌▍▎▏", "_▁", ".▂·…░", ">▸→", "<◂←", "^↑", "v↓", "*●°", "o○", "x×",
}

// ASCIIFor is what stands for a character where only ASCII can be shown.
func ASCIIFor(r rune) rune {
	switch {
	case r < utf8.RuneSelf:
		return r
	case isBraille(r):
		return rune(" ....::::"[bits.OnesCount8(uint8(r-brailleBlank))])
	}
	for _, set := range standIns {
		if strings.ContainsRune(set[1:], r) {
			return rune(set[0])
		}
	}
	return '?'
}

// ToASCII replaces all that is not ASCII in a frame, cell for cell.
func ToASCII(frame string) string {
	out := make([]byte, 0, len(frame))
	for _, r := range frame {
		cells := 1
		if r >= utf8.RuneSelf && !ownSymbol(r) {
			cells = ansi.StringWidth(string(r))
		}
		for range cells {
			out = append(out, byte(ASCIIFor(r)))
		}
	}
	return string(out)
}
