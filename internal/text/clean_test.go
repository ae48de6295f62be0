package text_test

import (
	"strings"
	"testing"

	"llmtop/internal/text"
)

func TestCleanLeavesOnlyPrintableText(t *testing.T) {
	for in, want := range map[string]string{
		"\x1b[31mred\x1b[0m": "red", "\x1b]0;title\aname": "name", "a\r\nb": "a  b", "a\u009b2Jb": "a2Jb",
		"a\u202eb": "ab", "模型 7B": "模型 7B", "a\xffb": "a\ufffdb",
		strings.Repeat("x", 5000): strings.Repeat("x", 399) + "…",
	} {
		if got := text.Clean(in); got != want {
			t.Errorf("Clean(%.20q) = %q, want %q", in, got, want)
		}
	}
}

func TestScrubTakesOutSecretsAndHomes(t *testing.T) {
	for in, want := range map[string]string{
		"PGPASSWORD=abc next":              "PGPASSWORD=*** next",
		"get https://h/m?sig=a&b=c failed": "get https://h/m?*** failed",
		"HF_TOKEN=abc next":                "HF_TOKEN=*** next",
		`{"api_key": "abc"}`:               `{"api_key": "***"}`,
		"run --api-key abc --port 1":       "run --api-key *** --port 1",
		"HTTPS_PROXY:http://me:pw@host":    "HTTPS_PROXY:http://***@host",
		"load /home/someone/m.gguf":        "load ~/m.gguf",
		"A=1\x00token=abc":                 "A=1token=***",
		"Bearer abcdef\x00gh\nnext":        "Bearer *** next",
		"sk-0123456789abcdef\u200bg h":     "*** h",
		"to\u200bken=abc":                  "token=***",
		"n_tokens = 5, max_tokens=7":       "n_tokens = 5, max_tokens=7",
	} {
		if got := text.Scrub(in); got != want {
			t.Errorf("Scrub(%q) = %q, want %q", in, got, want)
		}
	}
}
