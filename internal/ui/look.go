package ui

import (
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"github.com/charmbracelet/colorprofile"
)

// look is what the terminal can show.
type look struct {
	profile     colorprofile.Profile
	dark, ascii bool
}

func (l look) rich() bool { return l.profile >= colorprofile.ANSI256 }

// asciiFor stands in for the screen's own symbols where the locale is not UTF-8.
func asciiFor(r rune) byte {
	for _, set := range [...]string{
		"+╭╮╰╯┤┼├±", "-─╌–▄▃", "|│┊", "=━▅▆", "#▇█■", "_▁", ".▂·…", ">▸→", "<◂←", "^↑", "v↓", "*●°", "o○", "x×",
	} {
		if strings.ContainsRune(set[1:], r) {
			return set[0]
		}
	}
	return '?'
}

// terminalOf reads from the environment whether the background is dark, until
// the terminal itself answers, and whether only ASCII can be shown.
func terminalOf(getenv func(string) string) (dark, ascii bool) {
	colours := getenv("COLORFGBG")
	dark = !strings.HasSuffix(colours, ";15") && !strings.HasSuffix(colours, ";7")
	if getenv("TERM") == "linux" { // the console's font has no round corners or eighth blocks
		return dark, true
	}
	for _, name := range []string{"LC_ALL", "LC_CTYPE", "LANG"} {
		if locale := strings.ToLower(getenv(name)); locale != "" {
			return dark, !strings.Contains(locale, "utf-8") && !strings.Contains(locale, "utf8")
		}
	}
	// Containers set no locale, and are looked at through a UTF-8 terminal.
	return dark, strings.HasPrefix(getenv("TERM"), "vt")
}

// ForLocale is a terminal that gets ASCII in place of other text, if that is all that it can show.
func ForLocale(terminal io.Writer) io.Writer {
	if _, ascii := terminalOf(os.Getenv); !ascii {
		return terminal
	}
	return transform.NewWriter(terminal, runes.Map(func(r rune) rune {
		switch {
		case r < utf8.RuneSelf:
			return r
		case r > '█' && r <= '▏': // the tip of a bar
			return '#'
		}
		return rune(asciiFor(r))
	}))
}
