package session

import (
	"encoding/json"
	"strings"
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

// The collector looks at every server as soon as one member of the hub wishes for that.
func TestNamedTargetsGetOnlyTheirOwnKills(t *testing.T) {
	killIn := func(unit string) sample.Account {
		return sample.Account{By: sample.KernelLog, Unit: unit, Cgroup: "/" + unit, Engine: "ollama", Lines: []string{"killed in " + unit}}
	}
	death := &sample.Death{
		All:      true,
		Subjects: []sample.Subject{{ID: 1, Key: "8080", Unit: "ours"}, {ID: 2, Key: "9090", Unit: "other", Cgroup: "/other", Owns: true}},
		Evidence: []sample.Account{
			killIn("ours"), killIn("other"), killIn("other-unwatched"), {By: sample.CgroupCount, Cgroup: "/other"}, {By: sample.HostCount},
		},
	}
	for _, all := range []bool{false, true} {
		var got *sample.Death
		v := &view{wishes: []int{1}, all: all, emit: func(s sample.Sample) { got = s.Death }}
		now := collectorState{recent: &recent{}, aliases: discover.Aliases{1: {"8080": {Key: "8080"}}}}
		v.pass(sample.Sample{Start: &sample.Start{}}, now)
		v.pass(sample.Sample{Death: death}, now)
		recorded, err := json.Marshal(got)
		if err != nil {
			t.Fatal(err)
		}
		has := func(text string) bool { return strings.Contains(string(recorded), text) }
		if !has("killed in ours") || !has(string(sample.HostCount)) || has("other") != all || got.All != all {
			t.Errorf("with all %v: %s", all, recorded)
		}
	}
}
