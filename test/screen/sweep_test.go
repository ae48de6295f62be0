package screen

import (
	"strings"
	"testing"

	"llmtop/test/lab"
)

func TestSweepAsksOnABusyServerAndEscFreesItsSlots(t *testing.T) {
	server := lab.StartLlama(t, lab.Options{Args: []string{"-np", "2", "-c", "65536"}})
	other := server.Generate(t, lab.Request{Tokens: 30000})
	s := llmtop(t, lab.NewUser(t), server.URL)
	s.see("busy")
	s.press("b").see("serving other requests")
	other.Cancel()
	s.press("y").see("2 users")
	s.press("\x1b").see("cancelled")
	lab.Until(t, "free slots", func() bool {
		_, slots := server.Get(t, "/slots")
		return !strings.Contains(slots, `"is_processing":true`)
	})
	s.press("r").see(`\d{8}-\d{6}-\w{4}`)
}

func TestQuittingDuringASweepLeavesOllamaAsItWas(t *testing.T) {
	server := lab.StartOllama(t, lab.Options{})
	server.Create(t, "tiny", lab.Tiny, "repeat_penalty 1.5")
	s := llmtop(t, lab.NewUser(t), server.URL)
	s.see("idle")
	s.press("b").see("1 user")
	s.press("q").exits(0)
	if _, loaded := server.Get(t, "/api/ps"); strings.Contains(loaded, "tiny") {
		t.Errorf("still loaded: %s", loaded)
	}
}
