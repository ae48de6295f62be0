package text

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func printable(s string) bool {
	return utf8.ValidString(s) && utf8.RuneCountInString(s) <= MaxText && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) })
}

func FuzzScrub(f *testing.F) {
	f.Add("\x1b]0;x\a /home/someone/m.gguf\u202e\xff", uint(3))
	f.Fuzz(func(t *testing.T, text string, n uint) {
		if got := Scrub(text); !printable(got) || Clean(got) != got {
			t.Errorf("got %q", got)
		}
		// A log may colour any part of a line.
		const secret = "s3cr3t-v4lue"
		for _, form := range []string{"api_key=", "Authorization: Bearer ", "--api-key "} {
			at := n % uint(len(form)+1)
			line := form[:at] + "\x1b[1m" + form[at:] + secret + " " + text
			if got := Scrub(line); strings.Contains(got, secret) && !strings.Contains(Clean(text), secret) {
				t.Errorf("%q is scrubbed to %q", line, got)
			}
		}
		args := append(strings.Fields(text), "--model", "m", "--api-key", secret)
		if got := ScrubArgs(args); len(got) != len(args) || got[len(got)-1] != hidden {
			t.Errorf("got %q", got)
		}
	})
}
