package collect_test

import (
	"strings"
	"testing"

	"llmtop/internal/collect"
)

var coreTargets = map[string]string{
	"8080": "http://127.0.0.1:8080", ":8080": "http://127.0.0.1:8080", "0.0.0.0:8080": "http://127.0.0.1:8080",
	"Box:8080": "http://box:8080", "[::1]:8080": "http://[::1]:8080", " 8080/v1 ": "http://127.0.0.1:8080",
	"HTTPS://box/llm/v1/": "https://box/llm", "http://box:80/": "http://box:80",
	"box:80/llm/v1/chat/completions": "http://box:80/llm", "box:11434/api": "http://box:11434", "https://box/api/v1": "https://box/api",
	"unix:///run/a.sock": "unix:///run/a.sock", "docker://ollama/": "docker://ollama",
}

func TestEachWayToNameATarget(t *testing.T) {
	for text, want := range coreTargets {
		if got, err := collect.ParseTarget(text); got != want {
			t.Errorf("%q is %q (%v), want %q", text, got, err, want)
		}
	}
}

func TestBadTargetIsRefusedWithoutItsSecret(t *testing.T) {
	for _, text := range []string{
		"", "box", "0", "70000", "box:", "box:http", "::1:8080", "ftp://box", "http://", "unix://a.sock", "docker://", "docker://a/b",
		"a b:80", "box:80\x1b[2J", "http://me:hunter2@box:80", "me:hunter2@box:80", "http://box:80?token=hunter2",
	} {
		got, err := collect.ParseTarget(text)
		if err == nil {
			t.Errorf("%q was taken as %q", text, got)
		} else if strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("%q: the error shows too much: %q", text, err)
		}
	}
}

func FuzzParseTarget(f *testing.F) {
	for text := range coreTargets {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if base, err := collect.ParseTarget(text); err == nil && strings.ContainsFunc(base, func(r rune) bool { return r < ' ' }) {
			t.Errorf("%q gives %q, with a control character", text, base)
		}
	})
}
