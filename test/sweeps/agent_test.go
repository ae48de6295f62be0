package sweeps

import (
	"testing"

	"llmtop/internal/bench/record"
	"llmtop/test/lab"
)

func TestAgentShowsWhetherTheCacheHolds(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]string{"--cache-prompt": "agent", "--no-cache-prompt": "cache_missed"} {
		s := lab.StartLlama(t, lab.Options{Release: lab.NewestLlama, Args: []string{"-c", "4096", "-np", "1", flag}})
		run := bench(t, lab.NewUser(t), s.URL, "--preset agent --prompt-tokens 600 --gen-tokens 8 --turns 3 --repeat 2")
		s.Stop(t)
		if len(run.Steps) != 4 || string(run.Setups[0].Verdict.Code) != want {
			t.Fatalf("%s: %s", flag, lab.JSON(run.Outline()))
		}
		if want == "agent" {
			checkGrowth(t, run.Steps[1:])
		}
	}
}

// checkGrowth expects each turn to find in the cache all of the prompt before it, but for the end of the template.
func checkGrowth(t *testing.T, turns []record.Step) {
	t.Helper()
	before := int64(600)
	for _, step := range turns {
		for _, r := range step.Requests {
			if *r.CachedTokens < before-20 || *r.PromptTokens < before+250 || r.TTFTMs == nil || r.Reply != "" {
				t.Errorf("%s, after a prompt of %d: %s", step.Name, before, lab.JSON(r))
			}
		}
		before = min(*step.Requests[0].PromptTokens, *step.Requests[1].PromptTokens)
	}
}
