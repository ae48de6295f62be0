package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"

	"llmtop/internal/discover"
	"llmtop/internal/text"
)

func TestConfigOpensHoweverItWasSaved(t *testing.T) {
	plain, err := os.ReadFile("testdata/config-v1.toml")
	if err != nil {
		t.Fatal(err)
	}
	crlf := strings.ReplaceAll(string(plain), "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	want := []discover.Target{
		{Name: "big", URL: "https://localhost:8443/llm", Key: "hunter2", Insecure: true},
		{Name: "small", URL: "http://127.0.0.1:8081"},
	}
	for name, text := range map[string]string{"plain": string(plain), "Notepad": "\ufeff" + crlf, "PowerShell": utf16} {
		path := filepath.Join(t.TempDir(), "config.toml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if c, err := loadConfig(path); err != nil || c.interval != 2*time.Second || !slices.Equal(c.servers, want) {
			t.Errorf("%s: %+v, %v", name, c, err)
		}
	}
}

func TestBadConfigNamesTheCauseButNoKey(t *testing.T) {
	for text, want := range map[string]string{
		"[[server]]\nurl = \"8080\"\napi_key = hunter2":    "line 3",
		"[[server]]\nurl = \"8080\"\napikey = \"hunter2\"": `unknown setting "server.apikey"`,
		"[[server]]\napi_key = \"hunter2\"":                "no url",
		"[[server]]\nurl = \"99999\"":                      "65535",
		"version = 2\nlater = true":                        "version 2",
		"interval = \"1ms\"":                               "100ms to 1h",
	} {
		_, err := parseConfig([]byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q and no key", text, err, want)
		}
	}
}

func TestKeyGoesOnlyWhereItWasGivenFor(t *testing.T) {
	a := &app{config: config{servers: []discover.Target{{Name: "big", URL: "http://127.0.0.1:1", Key: "file"}, {URL: "http://127.0.0.1:2"}}}}
	for _, c := range []struct{ flag, env, args, want string }{
		{"flag", "env", "", "file,"},
		{"", "", "big 3", "file,"},
		{"", "", ":1", "file"},
		{"", "", "localhost:1 big", "file"},
		{"", "env", "3 localhost:3", "env"},
		{"", "env", "big", "env"},
		{"flag", "env", "big", "flag"},
	} {
		t.Setenv("LLMTOP_API_KEY", c.env)
		a.apiKey = c.flag
		targets, err := a.targets(&cobra.Command{}, strings.Fields(c.args))
		var keys []string
		for _, target := range targets {
			keys = append(keys, target.Key)
		}
		if got := strings.Join(keys, ","); err != nil || got != c.want {
			t.Errorf("%+v: keys %q, %v", c, got, err)
		}
	}
}

func TestLengthsOfTime(t *testing.T) {
	for raw, want := range map[string]time.Duration{
		"2": 2 * time.Second, "0.5": time.Second / 2, "1h30m": 90 * time.Minute, "2d": 48 * time.Hour, "1.5d": 36 * time.Hour,
		"": 0, "d": 0, "1hd": 0, "soon": 0, "999999d": 0,
	} {
		if got, err := text.ParseDuration(raw); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q is %v (%v), want %v", raw, got, err, want)
		}
	}
}

func TestMistypedNameListsTheConfiguredOnes(t *testing.T) {
	a := &app{config: config{servers: []discover.Target{{Name: "big", URL: "http://a"}, {URL: "http://b"}, {Name: "small", URL: "http://c"}}}}
	if _, err := a.targets(&cobra.Command{}, []string{"bgi"}); err == nil || !strings.HasSuffix(err.Error(), ": big, small") {
		t.Error(err)
	}
}
