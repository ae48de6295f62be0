package session

import (
	"testing"
	"time"

	"llmtop/internal/discover"
	"llmtop/internal/sample"
)

func TestAfterATakeoverTicksWaitForTheFirstAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		resumes             bool
		answerAt, firstTick time.Duration
	}{
		"a first screen fills at once": {false, 2 * time.Second, 0},
		"a slow server":                {true, 2 * time.Second, 2 * time.Second},
		"a server that hangs":          {true, time.Hour, 11 * time.Second},
	} {
		var ticks []time.Duration
		v := &view{wishes: []int{1}, interval: time.Second, resumes: c.resumes, emit: func(s sample.Sample) {
			if s.Tick != nil {
				ticks = append(ticks, s.Mono)
			}
		}}
		now := collectorState{recent: &recent{}, aliases: discover.Aliases{1: {"8080": {Key: "8080"}}}, interval: time.Second}
		collect := func(s sample.Sample) {
			v.pass(s, now)
			now.recent.apply(s)
		}
		collect(sample.Sample{Start: &sample.Start{}})
		collect(sample.Sample{Server: "8080", Found: &sample.Found{}})
		for at := time.Duration(0); at < 15*time.Second; at += time.Second {
			if at == c.answerAt {
				collect(sample.Sample{Mono: at, Server: "8080", Status: &sample.Status{Health: sample.Ready}})
			}
			collect(sample.Sample{Mono: at, Tick: &sample.Tick{}})
		}
		if len(ticks) == 0 || ticks[0] != c.firstTick {
			t.Errorf("%s: ticks at %v, want the first at %v", name, ticks, c.firstTick)
		}
	}
}
