package live

import (
	"slices"
	"testing"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

func TestNeitherSourceGivesUnknownNotZero(t *testing.T) {
	eachInParallel(t, llamaEnds, func(t *testing.T, r lab.Release) {
		server := lab.StartLlama(t, lab.Options{Release: r, Model: lab.Small, Args: []string{"--no-slots"}, NoLog: true})
		server.Generate(t, lab.Request{Tokens: endless}).WaitFor(t, 1)
		w := lab.NewUser(t).Watch(t, server.URL)
		w.UntilServer(t, "a note on the flags", func(s monitor.Server) bool { return noteWith(s, "--metrics") })
		s := only(t, w.Next(t))
		if s.DecodeTokS != nil || s.GeneratedTokens != nil || s.Queued != nil || s.State == monitor.Idle || s.State == monitor.Down {
			t.Errorf("a working server that shows nothing is %s, or has figures", s.State)
		}
		if value(s.Model) != lab.Small.Name() || value(s.MemoryBytes) == 0 {
			t.Errorf("its model (%q) and memory (%d) can still be known", value(s.Model), value(s.MemoryBytes))
		}
	})
}

func checkTotalsNeverFall(t *testing.T, w *lab.Watch) {
	t.Helper()
	var generated, prompt []int64
	for _, snapshot := range w.Seen {
		s := only(t, snapshot)
		if s.GeneratedTokens != nil {
			generated = append(generated, *s.GeneratedTokens)
		}
		if s.PromptTokens != nil {
			prompt = append(prompt, *s.PromptTokens)
		}
	}
	if !slices.IsSorted(generated) || !slices.IsSorted(prompt) {
		t.Errorf("a total fell: generated %v, prompt %v", generated, prompt)
	}
}
