package discover

import (
	"testing"

	"llmtop/internal/engines"
)

func TestOwnKeyWaitsUntilTheProcessIsSeenToListen(t *testing.T) {
	const url = "http://127.0.0.1:8080"
	launch := engines.Launch{Port: 8080, Key: "own"}
	for what, c := range map[string]struct {
		process Process
		want    string
	}{
		"ours, and listening":      {Process{Launch: launch, ours: true, url: url}, "own"},
		"ours, with a guess":       {Process{Launch: launch, ours: true}, ""},
		"another's, and listening": {Process{Launch: launch, url: url}, ""},
	} {
		if got := locationAt(&c.process, url).Endpoint.Key; got != c.want {
			t.Errorf("%s: the key is %q, want %q", what, got, c.want)
		}
	}
}

func TestTargetGetsTheOwnKeyOnlyAtTheProcessesAddress(t *testing.T) {
	found := engines.Endpoint{URL: "http://127.0.0.1:8080", Key: "own"}
	for _, c := range []struct{ url, key, want string }{
		{"http://127.0.0.1:8080", "", "http://127.0.0.1:8080 own"},
		{"http://localhost:8080", "", "http://127.0.0.1:8080 own"},
		{"http://127.0.0.2:8080", "", "http://127.0.0.2:8080 "},
		{"http://127.0.0.1:8080", "given", "http://127.0.0.1:8080 given"},
	} {
		got := withOwnKey(engines.Endpoint{URL: c.url, Key: c.key}, found)
		if got.URL+" "+got.Key != c.want {
			t.Errorf("%s with the key %q: %s with %q", c.url, c.key, got.URL, got.Key)
		}
	}
}
