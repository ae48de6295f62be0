package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"llmtop/internal/discover"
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
		if c, err := Load(path); err != nil || c.Interval != 2*time.Second || !slices.Equal(c.Servers, want) {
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
		_, err := parse([]byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q and no key", text, err, want)
		}
	}
}

func TestKeyGoesOnlyWhereItWasGivenFor(t *testing.T) {
	file := File{Servers: []discover.Target{{Name: "big", URL: "http://127.0.0.1:1", Key: "file"}, {URL: "http://127.0.0.1:2"}}}
	for _, c := range []struct{ key, args, want string }{
		{"typed", "", "file,"},
		{"", "big 3", "file,"},
		{"", ":1", "file"},
		{"", "localhost:1 big", "file"},
		{"typed", "3 localhost:3", "typed"},
		{"typed", "big", "typed"},
	} {
		targets, err := file.Targets(Typed{Targets: strings.Fields(c.args), Key: c.key})
		var keys []string
		for _, target := range targets {
			keys = append(keys, target.Key)
		}
		if got := strings.Join(keys, ","); err != nil || got != c.want {
			t.Errorf("%+v: keys %q, %v", c, got, err)
		}
	}
}

func TestMistypedNameListsTheConfiguredOnes(t *testing.T) {
	file := File{Servers: []discover.Target{{Name: "big", URL: "http://a"}, {URL: "http://b"}, {Name: "small", URL: "http://c"}}}
	if _, err := file.Targets(Typed{Targets: []string{"bgi"}}); err == nil || !strings.HasSuffix(err.Error(), ": big, small") {
		t.Error(err)
	}
}

func TestTheFileAndTheCommandLineHaveOneLimit(t *testing.T) {
	for count, allowed := range map[int]bool{1000: true, 1001: false} {
		var typed Typed
		var file strings.Builder
		for port := 1; port <= count; port++ {
			typed.Targets = append(typed.Targets, strconv.Itoa(port))
			fmt.Fprintf(&file, "[[server]]\nurl = \"%d\"\n", port)
		}
		_, fileErr := parse([]byte(file.String()))
		_, typedErr := File{}.Targets(typed)
		if (fileErr == nil) != allowed || (typedErr == nil) != allowed {
			t.Errorf("%d servers: in the file %v, typed %v", count, fileErr, typedErr)
		}
	}
}
