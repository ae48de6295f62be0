package history

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"llmtop/internal/history"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
	"llmtop/internal/sample/stream"
	"llmtop/test/lab"
	"llmtop/test/screen/terminal"
)

const demoFile = "../../internal/history/demo/demo.jsonl.gz"

func samplesOf(t testing.TB, path string) (samples []sample.Sample) {
	data, err := os.ReadFile(path)
	lab.Check(t, err)
	lab.Check(t, new(history.Reader).Read(bytes.NewReader(data), func(s sample.Sample) bool {
		samples = append(samples, s)
		return true
	}))
	return samples
}

func TestDemoHasTwoCallersACacheMissASweepAndAKill(t *testing.T) {
	u := lab.NewUser(t)
	var busy, sweeping int
	var events []monitor.Event
	all := lines[monitor.Snapshot](t, u.Run(t, "demo", "--json"))
	callers := map[string]bool{}
	for _, s := range all {
		for _, r := range s.Requests {
			if r.Caller != nil {
				callers[r.Caller.Name] = true
			}
		}
		events = append(events, s.Events...)
		for _, e := range s.Servers {
			if e.Sweeping {
				sweeping++
			} else if e.DecodeTokS != nil && *e.DecodeTokS > 0 {
				busy++
			}
		}
	}
	missed := slices.ContainsFunc(events, func(e monitor.Event) bool { return e.Kind == monitor.CacheMiss })
	if !missed || !callers["agent"] || !callers["editor"] {
		t.Errorf("the callers are %v, and the events %+v", callers, events)
	}
	kills := slices.DeleteFunc(events, func(e monitor.Event) bool { return e.Kind != monitor.OOMKill })
	if busy < 10 || sweeping < 2 || len(kills) != 1 || kills[0].Confidence != monitor.Certain || *kills[0].PostMortem.LimitBytes != 280<<20 {
		t.Errorf("%d busy rounds, %d of a sweep, and the kills %+v", busy, sweeping, kills)
	}
	if later := lines[monitor.Snapshot](t, u.Run(t, "demo", "--json", "--seek", "-10s")); len(later) > 10 || !later[len(later)-1].Time.Equal(all[len(all)-1].Time) {
		t.Errorf("the last 10 s have %d snapshots", len(later))
	}
	terminal.Run(t, u.Command(t, "demo", "--speed", "60")).See(`(?i)recording`).See(`OOM KILL`).Press("q").Exits(0)
	if _, err := os.Stat(u.StateDir); err == nil {
		t.Error("the demo wrote to the user's state")
	}
}

// In the demo, replies end just after a long prompt has held them up, so their mean speed is far below their last.
func TestShareOfTheCeilingIsNoLessThanFullSlotsWouldNeed(t *testing.T) {
	checked := 0
	for _, s := range lines[monitor.Snapshot](t, lab.NewUser(t).Run(t, "demo", "--json")) {
		for _, e := range s.Servers {
			if e.CeilingUsed == nil || e.SlotsTotal == nil {
				continue
			}
			checked++
			// Each step reads the weights, and gives each slot one token at most.
			least := *e.DecodeTokS / float64(*e.SlotsTotal) / *e.CeilingTokS
			const rounding = 0.001
			if *e.CeilingUsed < least-rounding {
				t.Errorf("at %v, ceiling_used is %.3f, and must be %.3f or more", s.Time, *e.CeilingUsed, least)
			}
		}
	}
	if checked < 20 {
		t.Errorf("only %d rounds have a ceiling", checked)
	}
}

func TestDemoNamesNoMachine(t *testing.T) {
	private := regexp.MustCompile(`/(tmp|home|root|var/tmp)/`)
	for _, s := range samplesOf(t, demoFile) {
		stream.MapText(&s, func(text string) string {
			if private.MatchString(text) || s.Host != "demo" {
				t.Fatalf("on %s: %q", s.Host, text)
			}
			return text
		})
	}
}

func TestReplayOfBadFiles(t *testing.T) {
	u := lab.NewUser(t)
	demo, err := os.ReadFile(demoFile)
	lab.Check(t, err)
	hurt := bytes.Clone(demo)
	hurt[len(hurt)/2] ^= 1
	for name, data := range map[string][]byte{"text": []byte("hello\n"), "empty": nil, "hurt": hurt, "cut": demo[:len(demo)-20]} {
		lab.Check(t, os.WriteFile(filepath.Join(u.Home, name), data, 0o600))
	}
	for _, name := range []string{"text", "empty", "absent"} {
		if r := u.Run(t, "replay", "--json", name); r.Code != 1 || !strings.Contains(r.Stderr, name) || r.Stdout != "" {
			t.Errorf("%s: %+v", name, r)
		}
	}
	whole := len(lines[monitor.Snapshot](t, u.Run(t, "demo", "--json")))
	for _, name := range []string{"hurt", "cut"} {
		r := u.Run(t, "replay", "--json", name)
		if lost := whole - len(lines[monitor.Snapshot](t, r)); lost < 0 || lost > 10 || !strings.Contains(r.Stderr, "damaged") {
			t.Errorf("%s lost %d snapshots, and said %q", name, lost, r.Stderr)
		}
	}
	for _, flags := range [][]string{{"--speed", "0"}, {"--speed", "NaN"}, {"--seek", "soon"}, {"--seek", "10h"}} {
		if r := u.Run(t, append([]string{"demo", "--json"}, flags...)...); r.Code != 2 || !strings.Contains(r.Stderr, flags[0]) {
			t.Errorf("%v: %+v", flags, r)
		}
	}
}
