package ollama_test

import (
	"testing"

	"llmtop/internal/engines/ollama"
)

func TestEachSpellingOfOllamaHost(t *testing.T) {
	for value, want := range map[string]string{
		"0.0.0.0": "http://127.0.0.1:11434", ":1234": "http://127.0.0.1:1234", "box": "http://box:11434",
		"http://box": "http://box:80", "https://box/ollama/": "https://box:443/ollama", ` "box:1" `: "http://box:1",
		"[::1]": "http://[::1]:11434", "::1": "http://[::1]:11434", "[::]:5": "http://127.0.0.1:5", "box:66000": "http://box:11434",
	} {
		if got := (ollama.Engine{}).AddressURL(value); got != want {
			t.Errorf("%q means %q, want %q", value, got, want)
		}
	}
}
