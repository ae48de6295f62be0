package monitor

import (
	"testing"
	"time"

	"llmtop/internal/sample"
)

func TestPromptSpeedWhereOnlyTokensAreCounted(t *testing.T) {
	// A prompt of 6000 tokens takes 6 s, and is read every 2 s.
	for name, c := range map[string]struct {
		tokens, want [3]float64
		live         bool
	}{
		"booked at its first token":  {[3]float64{0, 0, 6000}, [3]float64{0, 0, 1000}, true},
		"booked as it goes":          {[3]float64{2000, 4000, 6000}, [3]float64{1000, 1000, 1000}, true},
		"booked when its reply ends": {[3]float64{0, 0, 6000}, [3]float64{}, false},
	} {
		m := meter{totals: &totals{}}
		for round, tokens := range append([]float64{0}, c.tokens[:]...) {
			ended := float64(round / 3)
			a := &sample.Activity{Prompt: &tokens, FirstTokens: &ended, FirstTokenSeconds: new(6 * ended), Finished: &sample.Counter{}}
			if c.live {
				a.Generated, a.Finished = &ended, nil
			}
			now := time.Duration(round) * 2 * time.Second
			m.read(a, now)
			m.closeRound(now, 2*time.Second, false)
			got := 0.0
			if m.shown.prompt != nil {
				got = *m.shown.prompt
			}
			if round > 0 && got != c.want[round-1] {
				t.Errorf("%s, round %d: %g tokens a second, want %g", name, round, got, c.want[round-1])
			}
		}
	}
}
