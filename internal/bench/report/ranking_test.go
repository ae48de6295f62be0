package report

import (
	"fmt"
	"testing"

	"llmtop/internal/bench/record"
)

func TestBestSaysWhatItGains(t *testing.T) {
	for want, scores := range map[string][]float64{
		"t=1 is the only setting that was measured.":                                            {100},
		"t=1 scores 25% more than t=2.":                                                         {100, 80},
		"t=1 scores 2% more than t=2, which may be noise, and 100% more than the slowest, t=3.": {100, 98, 50},
	} {
		var ranking []record.Rank
		for i, score := range scores {
			ranking = append(ranking, record.Rank{Subject: record.Subject{Variant: fmt.Sprint("t=", i+1)}, Score: &score})
		}
		if got := margin(append(ranking, record.Rank{Subject: record.Subject{Variant: "failed"}})); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
