package vm

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"llmtop/internal/export"
	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/deaths"
	"llmtop/internal/replay"
	"llmtop/internal/ui/scene"
	"llmtop/test/lab"
)

func play(t *testing.T, name string) (snapshots []monitor.Snapshot, events []monitor.Event) {
	t.Helper()
	recording, err := replay.OpenFile(filepath.Join("testdata", name+".jsonl.gz"))
	lab.Check(t, err)
	lost := recording.Each(t.Context(), time.Time{}, func(s *monitor.Snapshot, _ time.Duration) bool {
		snapshots, events = append(snapshots, *s), append(events, s.Events...)
		return true
	})
	lab.Check(t, lost.Unread)
	return snapshots, events
}

// The folder whole is one run of `make vm RECORD=whole`.
func TestRecordedDeaths(t *testing.T) {
	scenarios := readScenarios(t, "testdata/whole")
	for _, user := range users {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			snapshots, live := play(t, "whole/"+user)
			_, later := play(t, "whole/"+user+"-later")
			t.Run("live", func(t *testing.T) {
				checkRepeats(t, live)
				checkDelays(t, snapshots)
				check(t, scenarios, user, watched, live)
			})
			t.Run("afterwards", func(t *testing.T) { check(t, scenarios, user, traced, later) })
			t.Run("afterwards with a history", func(t *testing.T) {
				history, _ := monitor.Update(nil, slices.Clone(live))
				check(t, scenarios, user, watched, replay.Join(history, later))
			})
			t.Run("dismissed", func(t *testing.T) { checkDismissals(t, snapshots, later) })
			t.Run("memory", func(t *testing.T) { checkMemory(t, snapshots) })
		})
	}
}

func TestEveryScenarioHasARecording(t *testing.T) {
	missing := maps.Clone(truths)
	for _, s := range readScenarios(t, "testdata/whole") {
		delete(missing, s.name)
	}
	if len(missing) > 0 {
		t.Error(slices.Sorted(maps.Keys(missing)))
	}
}

// In this run the kernel could not kill podman-limit for half a minute. It hit its limit without end, and
// flooded the kernel's log, so each source was slow. The recordings stop during the last scenario.
func TestRecordedDeathsInAFlood(t *testing.T) {
	scenarios := readScenarios(t, "testdata/flood")
	last := len(scenarios) - 1
	for _, user := range users {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			_, events := play(t, "flood/"+user)
			events = slices.DeleteFunc(events, func(e monitor.Event) bool { return e.Time.After(scenarios[last].at) })
			checkRepeats(t, events)
			check(t, scenarios[:last], user, watched, events)
		})
	}
}

// checkDismissals wants no banner from a later llmtop, which finds the same deaths by their traces.
func checkDismissals(t *testing.T, watched []monitor.Snapshot, traced []monitor.Event) {
	t.Helper()
	first, second := scene.New(time.Second, false), scene.New(time.Second, false)
	for _, s := range watched {
		first.Take(&s)
	}
	second.Events.Dismissed = first.Events.Dismiss(len(first.Events.Alarms))
	second.Take(&monitor.Snapshot{Time: watched[len(watched)-1].Time, Events: traced})
	for _, e := range second.Events.Alarms {
		t.Errorf("told again that %s", e.Message)
	}
}

// checkMemory wants what a container has allocated to be a part of its memory, and that to be within its limit.
func checkMemory(t *testing.T, snapshots []monitor.Snapshot) {
	t.Helper()
	readings := 0
	for _, snapshot := range snapshots {
		for _, s := range snapshot.Servers {
			if s.Container == nil || s.AnonymousBytes == nil || s.MemoryLimitBytes == nil {
				continue
			}
			readings++
			const grownMeanwhile = 1 << 20                                     // the two are in different files
			hardLimit := *s.MemoryLimitBytes != maybe.Value(s.MemoryHighBytes) // the kernel lets a group pass its MemoryHigh
			overLimit := hardLimit && *s.MemoryBytes > *s.MemoryLimitBytes
			if *s.AnonymousBytes > *s.MemoryBytes+grownMeanwhile || overLimit {
				t.Errorf("%s has allocated %d of %d bytes, with a limit of %d", s.Name, *s.AnonymousBytes, *s.MemoryBytes, *s.MemoryLimitBytes)
			}
		}
	}
	if readings == 0 {
		t.Error("no container's memory was read")
	}
}

func TestQuadletIsOneHealthyRow(t *testing.T) {
	scenarios := readScenarios(t, "testdata/whole")
	quadlet := scenarios[slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == "quadlet-limit" })]
	for _, user := range users {
		snapshots, _ := play(t, "whole/"+user)
		after := slices.IndexFunc(snapshots, func(s monitor.Snapshot) bool { return s.Time.After(quadlet.at) })
		var states []monitor.State
		for _, s := range snapshots[after-1].Servers {
			if maybe.Value(s.Container) == quadlet.name || strings.HasSuffix(maybe.Value(s.URL), fmt.Sprint(":", quadlet.port)) {
				states = append(states, s.State)
			}
		}
		if !slices.Equal(states, []monitor.State{monitor.Idle}) {
			t.Errorf("%s sees the rows %v", user, states)
		}
	}
}

func TestPressureIsWarnedOfBeforeOomdKills(t *testing.T) {
	for _, user := range users {
		_, events := play(t, "flood/"+user)
		kill := slices.IndexFunc(events, func(e monitor.Event) bool { return e.IsDeath() && e.PostMortem.Cause == deaths.Oomd })
		warned := slices.ContainsFunc(events[:kill], func(e monitor.Event) bool {
			return e.Kind == monitor.MemoryWarning && *e.ServerID == *events[kill].ServerID
		})
		if !warned {
			t.Errorf("%s had no warning before %q", user, events[kill].Message)
		}
	}
}

func TestWarningAtALimitNamesIt(t *testing.T) {
	_, events := play(t, "flood/admin")
	named := slices.ContainsFunc(events, func(e monitor.Event) bool {
		return strings.HasSuffix(e.Summary, "of the time, at the container's 64 MiB limit") && strings.Contains(*e.Advice, "`podman update")
	})
	if !named {
		t.Error("podman-limit waited at its limit, and no warning says so")
	}
}

// The first release made these recordings of kills in Docker, and the events beside them.
func TestFirstReleasesDeathsReadAsTheyDid(t *testing.T) {
	for _, name := range []string{"first/member", "first/outsider"} {
		want := readLines[monitor.Event](t, "testdata/"+name+"-events.json")
		_, got := play(t, name)
		got = slices.DeleteFunc(got, func(e monitor.Event) bool { return !e.IsDeath() })
		if len(got) != len(want) {
			t.Fatalf("%s: %d deaths, want %d: %+v", name, len(got), len(want), got)
		}
		for i, old := range want {
			// It named no cause, and had the evidence in another order. The advice is always today's.
			now := got[i]
			now.PostMortem.Cause = ""
			slices.Sort(now.Evidence)
			slices.Sort(old.Evidence)
			if !strings.Contains(export.Story(old), maybe.Value(old.Advice)) || (old.Advice == nil) != (now.Advice == nil) {
				t.Errorf("%s: the advice on %q is lost", name, old.Message)
			}
			now.AdviceSteps, now.Advice = nil, old.Advice
			if export.Story(now) != export.Story(old) {
				t.Errorf("%s: got\n%swant\n%s", name, export.Story(now), export.Story(old))
			}
		}
	}
}
