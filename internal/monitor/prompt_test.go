package monitor_test

import (
	"testing"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

func TestPromptSpeedWhereOnlyTokensAreCounted(t *testing.T) {
	// A prompt of 6000 tokens takes 3 s, and is read every second.
	for name, c := range map[string]struct {
		tokens, want [3]float64
		live         bool
	}{
		"booked at its first token":  {[3]float64{0, 0, 6000}, [3]float64{0, 0, 2000}, true},
		"booked as it goes":          {[3]float64{2000, 4000, 6000}, [3]float64{2000, 2000, 2000}, true},
		"booked when its reply ends": {[3]float64{0, 0, 6000}, [3]float64{}, false},
	} {
		r := newServerRig()
		for round, tokens := range append([]float64{0}, c.tokens[:]...) {
			ended := float64(round / 3)
			a := &sample.Activity{Prompt: &tokens, FirstTokens: &ended, FirstTokenSeconds: new(3 * ended), Finished: &sample.Counter{}}
			if c.live {
				a.Generated, a.Finished = &ended, nil
			}
			got := maybe.Value(r.read(*a).PromptTokS)
			if round > 0 && got != c.want[round-1] {
				t.Errorf("%s, round %d: %g tokens a second, want %g", name, round, got, c.want[round-1])
			}
		}
	}
}
