package logbook

import (
	"slices"
	"strings"
	"testing"

	"llmtop/internal/engines/all"
	"llmtop/internal/probe/logs"
)

// Ollama 0.40 wrote its answer after the first 128 bytes of this timing.
const (
	timing    = "slot print_timing: id  0 | task 182 |        eval time =       0.00 ms /     1 tokens (    0.00 ms per token,     0.00 tokens per second)"
	answer    = `[GIN] 2026/12/31 - 22:51:47 | 200 |     9.32727ms |       127.0.0.1 | POST     "/api/generate"`
	poll      = `[GIN] 2026/12/31 - 22:51:47 | 200 |      41.528µs |       127.0.0.1 | GET      "/api/ps"`
	withdrawn = `time=2026-12-31T22:51:47.120Z level=INFO source=routes.go:711 msg="aborting completion request due to client closing the connection"`
	idle      = "srv  update_slots: all slots are idle"
)

func mended(log string) []string {
	var m mender
	var lines []string
	splitter := logs.Splitter{Line: func(text string) { lines = append(lines, m.mend(all.Engines(), text)) }}
	_, _ = splitter.Write([]byte(log))
	return lines
}

func TestLineIsMendedWhereverOllamaInterruptsIt(t *testing.T) {
	for _, own := range []string{answer, withdrawn} {
		for cut := range len(timing) + 1 {
			got := mended(timing[:cut] + own + "\n" + poll + "\n" + timing[cut:] + "\n" + idle + "\n")
			if want := []string{own, poll, timing, idle}; !slices.Equal(got, want) {
				t.Fatalf("cut at %d: got %q", cut, got)
			}
		}
	}
}

// With OLLAMA_DEBUG=2 the log holds prompts, and people ask their models about logs.
func TestLineThatAPromptQuotesIsNotTakenForOllamas(t *testing.T) {
	for _, quoted := range []string{answer, withdrawn} {
		escaped := strings.ReplaceAll(quoted, `"`, `\"`)
		want := []string{
			`time=2026-12-31T22:51:47.120Z level=TRACE source=server.go:1 msg="completion request" prompt="` + escaped + `"`,
			`srv  log_server_r: request: {"prompt":"` + escaped + `"}`,
			idle,
		}
		if got := mended(strings.Join(want, "\n") + "\n"); !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	}
}

func FuzzMendingAddsNoText(f *testing.F) {
	f.Add(timing[:128] + answer + "\n" + timing[128:] + "\n")
	f.Add(strings.Repeat(timing+withdrawn+"\n", 20) + "\n")
	f.Fuzz(func(t *testing.T, log string) {
		size := 0
		for _, line := range mended(log) {
			size += len(line)
			if len(line) > 2*logs.MaxLine {
				t.Errorf("a line has %d bytes", len(line))
			}
		}
		if size > len(log) {
			t.Errorf("%d bytes became %d", len(log), size)
		}
	})
}
