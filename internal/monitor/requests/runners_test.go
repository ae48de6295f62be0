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

// With a keep-alive of zero, a second request can reach a runner just before Ollama ends it, in the middle of its last lines.
func TestRequestThatWasTimedIsDoneThoughItsRunnerGoes(t *testing.T) {
	for want, last := range map[State]sample.LogFact{
		Done:   {Kind: sample.LogDecodeTimed, Task: 27, Tokens: 25, Ms: 40},
		Failed: {Kind: sample.LogDecoded, Task: 27, Tokens: 25, Ms: 40},
	} {
		var rs Runners
		var got []State
		rs.Hear(&sample.Log{Facts: []sample.LogFact{
			{Kind: sample.LogLoading, Port: 4001}, {Kind: sample.LogNamed, Name: "brief"}, {Kind: sample.LogLoaded},
			{Kind: sample.LogBegan, Task: 27}, last, {Kind: sample.LogAnswered, Status: 200, Ms: 60},
		}}, time.Minute)
		for _, now := range []time.Duration{time.Minute, 2 * time.Minute} {
			rs.Close(now, func(_ *Runner, round Round) {
				for _, r := range round.Ended {
					got = append(got, r.State)
				}
			})
		}
		if len(got) != 1 || got[0] != want {
			t.Errorf("the rows are %v, want one that is %s", got, want)
		}
	}
}
