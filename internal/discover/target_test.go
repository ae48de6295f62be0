package discover_test

import (
	"strings"
	"testing"

	"llmtop/internal/discover"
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
		if got, err := discover.ParseTarget(text); got.URL != want {
			t.Errorf("%q is %q (%v), want %q", text, got.URL, err, want)
		}
	}
}

func TestBadTargetIsRefusedWithoutItsSecret(t *testing.T) {
	for _, text := range []string{
		"", "box", "0", "70000", "box:", "box:http", "::1:8080", "ftp://box", "http://", "unix://a.sock", "docker://", "docker://a/b",
		"a b:80", "box:80\x1b[2J", "http://me:hunter2@box:http", "me:hunter2@box", "http://me:hunter2?@box:80",
		"http://me:80/hunter2@box", "http://me:hunter2%@box", "http://box:80?token=hunter2",
	} {
		got, err := discover.ParseTarget(text)
		if err == nil {
			t.Errorf("%q was taken as %q", text, got.URL)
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
		if base, err := discover.ParseTarget(text); err == nil && strings.ContainsFunc(base.URL, func(r rune) bool { return r < ' ' }) {
			t.Errorf("%q gives %q, with a control character", text, base.URL)
		}
	})
}

func TestLoginIsTakenOutOfTheURL(t *testing.T) {
	for text, want := range map[string]discover.Target{
		"https://me:hunter2@box/llm/v1": {URL: "https://box/llm", User: "me", Password: "hunter2"},
		"me:a@b:c%2Fd@box:80":           {URL: "http://box:80", User: "me", Password: "a@b:c/d"},
		"me:pw@8080":                    {URL: "http://127.0.0.1:8080", User: "me", Password: "pw"},
		"ssh://me@box":                  {URL: "ssh://me@box"},
	} {
		got, err := discover.ParseTarget(text)
		if got != want {
			t.Errorf("%q is %+v (%v), want %+v", text, got, err, want)
		}
	}
}
