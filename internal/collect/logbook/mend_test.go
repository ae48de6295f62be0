package logbook

import (
	"slices"
	"strings"
	"testing"

	"llmtop/internal/engines"
	"llmtop/internal/engines/all"
	"llmtop/internal/probe/logs"
	"llmtop/internal/sample"
)

// Ollama 0.40 wrote its answer after the first 128 bytes of such a timing.
const (
	timing    = "slot print_timing: id  0 | task 182 |        eval time =      70.00 ms /    35 tokens (    2.00 ms per token,   500.00 tokens per second)"
	release   = "slot      release: id  0 | task 182 | stop processing: n_tokens = 47, truncated = 0"
	answer    = `[GIN] 2026/12/31 - 22:51:47 | 200 |     9.32727ms |       127.0.0.1 | POST     "/api/generate"`
	poll      = `[GIN] 2026/12/31 - 22:51:47 | 200 |      41.528µs |       127.0.0.1 | GET      "/api/ps"`
	withdrawn = `time=2026-12-31T22:51:47.120Z level=INFO source=routes.go:711 msg="aborting completion request due to client closing the connection"`
)

// told is the facts in a log, and the text that would be shown of it.
func told(lines ...string) (facts []sample.LogFact, shown string) {
	var m mender
	keep := func(line engines.LogLine) {
		if line.Fact.Kind != "" {
			facts = append(facts, line.Fact)
		}
		shown += line.Text + strings.Join(line.Command, " ")
	}
	splitter := logs.Splitter{Line: func(text string) { m.read(all.Engines(), text, keep) }}
	_, _ = splitter.Write([]byte(strings.Join(lines, "\n") + "\n"))
	return facts, shown
}

func TestLineIsMendedWhereverOllamaInterruptsIt(t *testing.T) {
	for _, own := range []string{answer, withdrawn} {
		want, _ := told(own, timing, release)
		if len(want) != 3 || want[1].Tokens != 35 {
			t.Fatalf("the whole lines tell %+v", want)
		}
		for cut := range len(timing) + 1 {
			if got, _ := told(timing[:cut]+own, poll, timing[cut:], release); !slices.Equal(got, want) {
				t.Errorf("cut at %d: got %+v", cut, got)
			}
		}
		// The journal keeps no empty line.
		if got, _ := told(timing+own, release); !slices.Equal(got, want) {
			t.Errorf("with no rest: got %+v", got)
		}
	}
}

// A verbose log holds prompts, and people ask their models about logs.
func TestMendingShowsNoPromptAndLosesNoLaterLine(t *testing.T) {
	const (
		prompt  = `srv  log_server_r: request: {"prompt":"SECRET words"}`
		trace   = `time=2026-12-31T22:51:47.120Z level=TRACE source=server.go:1 msg="completion request" prompt="`
		pasted  = `time=2026-12-31T22:51:47.120Z level=INFO source=server.go:168 msg=SECRET`
		started = `time=2026-12-31T22:51:47.120Z level=INFO source=server.go:168 msg="starting runner" cmd="x --model SECRET"`
	)
	for name, lines := range map[string][]string{
		"after a whole line":        {"srv   prompt_save:  - saving prompt with length 30" + poll, prompt},
		"after a runner's death":    {"load_tensors: offl" + poll, poll, prompt},
		"quoted":                    {trace + strings.ReplaceAll(started, `"`, `\"`) + `"`},
		"quoted and cut off":        {trace + pasted + strings.Repeat(" a=b", logs.MaxLine) + `"`},
		"not quoted":                {"0.01.123.456 D prompt: " + started},
		"interrupted":               {`srv  log_server_r: request: {"prompt":"` + poll, `main: SECRET"}`},
		"interrupted past its edge": {`srv  log_server_r: request: {"prompt":"` + strings.Repeat("a", logs.MaxLine) + poll, `main: SECRET"}`},
	} {
		facts, shown := told(append(lines, release)...)
		if strings.Contains(shown, "SECRET") || len(facts) != 1 || facts[0].Kind != sample.LogReleased {
			t.Errorf("%s: shown %q, facts %+v", name, shown, facts)
		}
	}
}

func FuzzMenderHoldsLittle(f *testing.F) {
	f.Add(timing[:128] + answer + "\n" + timing[128:] + "\n")
	f.Add(strings.Repeat(timing+withdrawn+"\n", 20))
	f.Fuzz(func(t *testing.T, log string) {
		var m mender
		for text := range strings.SplitSeq(log, "\n") {
			wasOpen := m.open
			_, _, isOwn := cutOwnLine(all.Engines(), text)
			m.read(all.Engines(), text, func(line engines.LogLine) {
				if wasOpen && !isOwn && line.Text != "" {
					t.Errorf("the rest of a line is shown: %q", line.Text)
				}
			})
			if len(m.start) > logs.MaxLine {
				t.Fatalf("it holds %d bytes", len(m.start))
			}
		}
	})
}
