package screen

import (
	"strings"
	"testing"

	"llmtop/test/lab"
)

func TestSweepAsksOnABusyServerAndEscFreesItsSlots(t *testing.T) {
	t.Parallel()
	server := lab.StartLlama(t, lab.Options{Args: []string{"-np", "2", "-c", "65536"}})
	other := server.Generate(t, lab.Request{Tokens: 30000})
	s := llmtop(t, server.URL)
	s.See("busy")
	s.Press("b").See("serving other requests")
	other.Cancel()
	s.Press("y").See("2 users")
	s.Press("\x1b").See("cancelled")
	lab.Until(t, "free slots", func() bool {
		_, slots := server.Get(t, "/slots")
		return !strings.Contains(slots, `"is_processing":true`)
	})
	s.Press("r").See(`quick +cancelled +random-256x2`)
}

func TestQuittingDuringASweepLeavesOllamaAsItWas(t *testing.T) {
	t.Parallel()
	server := lab.StartOllama(t, lab.Options{})
	server.Create(t, "tiny", lab.Tiny, "repeat_penalty 1.5")
	s := llmtop(t, server.URL)
	s.See("idle")
	s.Press("b").See("1 user")
	s.Press("q").Exits(0)
	if _, loaded := server.Get(t, "/api/ps"); strings.Contains(loaded, "tiny") {
		t.Errorf("still loaded: %s", loaded)
	}
}
