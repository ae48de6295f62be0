package requests

import (
	"testing"
	"time"

	"llmtop/internal/sample"
)

// While a load is under way, a waiting caller is put down to it, and a frozen model beside it shows as idle.
func TestLoadThatFailedIsOver(t *testing.T) {
	answer := func(status int, waited time.Duration) []sample.LogFact {
		return []sample.LogFact{{Kind: sample.LogAnswered, Status: status, Ms: float64(waited.Milliseconds())}}
	}
	for _, c := range []struct {
		name    string
		after   time.Duration
		facts   []sample.LogFact
		loading bool
	}{
		{"its caller gets an error", 10 * time.Second, answer(500, 11*time.Second), false},
		{"its caller gives up", 10 * time.Second, answer(499, 11*time.Second), false},
		{"a later caller gives up", 10 * time.Second, answer(499, 2*time.Second), true},
		{"another model answers", 10 * time.Second, answer(200, 11*time.Second), true},
		{"it is slow", 10 * time.Minute, nil, true},
		{"nothing tells of its end", time.Hour, nil, false},
	} {
		var rs Runners
		round := func(now time.Duration, facts []sample.LogFact) {
			rs.Hear(&sample.Log{Facts: facts}, now)
			rs.Close(now, func(*Runner, Round) {})
		}
		round(time.Minute, []sample.LogFact{{Kind: sample.LogLoading, Port: 4001}})
		round(time.Minute+c.after, c.facts)
		if got := rs.Loading(); got != c.loading {
			t.Errorf("%s: loading is %v", c.name, got)
		}
	}
}
