package logbook

import (
	"slices"
	"testing"

	"llmtop/internal/engines/all"
)

// Ollama 0.40 wrote the first line so, when its answer came between two blocks of its runner's output.
func TestLineThatOllamaInterruptedIsMended(t *testing.T) {
	const (
		start  = "slot print_timing: id  0 | task 182 |        eval time =       0.00 ms /     1 tokens (    0.00 ms per token,     0.00 tokens pe"
		answer = `[GIN] 2026/12/31 - 22:51:47 | 200 |     9.32727ms |       127.0.0.1 | POST     "/api/generate"`
		poll   = `[GIN] 2026/12/31 - 22:51:47 | 200 |      41.528µs |       127.0.0.1 | GET      "/api/ps"`
		next   = "srv  update_slots: all slots are idle"
	)
	b := New(all.Engines(), func() {})
	var got []string
	for _, text := range []string{start + answer, poll, "r second)", next} {
		got = append(got, b.mend(text))
	}
	if want := []string{answer, poll, start + "r second)", next}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
