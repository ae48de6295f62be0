package ui

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/charmbracelet/colorprofile"
	"github.com/rogpeppe/go-internal/diff"

	"llmtop/internal/bench/record"
	"llmtop/internal/history/demo"
	"llmtop/internal/monitor"
	"llmtop/internal/replay"
	"llmtop/internal/ui/draw"
	"llmtop/test/lab"
)

var update = flag.Bool("update", false, "write the golden frames anew")

// recorded are the snapshots of the demo, which is a recording of real servers.
var recorded = sync.OnceValue(func() (all []*monitor.Snapshot) {
	replay.FromBytes(demo.Recording).Each(context.Background(), time.Time{}, func(s *monitor.Snapshot, _ time.Duration) bool {
		all = append(all, new(*s))
		return true
	})
	return all
})

// recordedRuns are real runs.
func recordedRuns(t *testing.T) (runs []record.Run) {
	for _, name := range []string{"load", "launch"} {
		data, err := os.ReadFile("../bench/report/testdata/" + name + ".json")
		lab.Check(t, err)
		var run record.Run
		lab.Check(t, json.Unmarshal(data, &run))
		runs = append(runs, run)
	}
	return runs
}

// demoUntil is a screen that has shown the demo's first rounds.
func demoUntil(t *testing.T, look draw.Look, size [2]int, rounds int) *rig {
	runs := recordedRuns(t)
	options := Options{Runs: func() ([]record.Run, []error) { return runs, nil }}
	return newScreenOn(look, size[0], size[1], options).play(func(round int) *monitor.Snapshot { return recorded()[round] }, 0, rounds)
}

// roundsUntilMiss counts the demo's rounds up to its first cache miss.
func roundsUntilMiss(t *testing.T) int {
	isMiss := func(e monitor.Event) bool { return e.Kind == monitor.CacheMiss }
	round := slices.IndexFunc(recorded(), func(s *monitor.Snapshot) bool { return slices.ContainsFunc(s.Events, isMiss) })
	if round < 0 {
		t.Fatal("the demo has no cache miss")
	}
	return round + 1
}

func matchesGolden(t *testing.T, name, frame string) {
	t.Helper()
	rows := strings.Split(frame, "\n")
	for i := range rows {
		rows[i] = strings.TrimRight(rows[i], " ")
	}
	got, path := strings.Join(rows, "\n")+"\n", filepath.Join("testdata", "frames", name+".txt")
	if *update {
		lab.Check(t, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	lab.Check(t, err)
	if got != string(want) {
		t.Errorf("the frame has changed; if that is right, run `make frames`\n%s", diff.Diff(path, want, "now", []byte(got)))
	}
}

// The frames are those of a terminal with no colours, where a bar's parts differ in shape, so that the text holds them too.
func TestGoldenFramesOfEachView(t *testing.T) {
	for _, size := range sizes {
		golden := func(name string, s *rig) { matchesGolden(t, fmt.Sprintf("%s-%dx%d", name, size[0], size[1]), s.text()) }
		golden("server", demoUntil(t, noColour, size, roundsUntilMiss(t)))
		end := demoUntil(t, noColour, size, len(recorded()))
		golden("kill", end)
		golden("post-mortem", end.keys("enter"))
		for key, name := range map[string]string{"2": "all", "3": "requests", "4": "devices", "5": "events", "6": "runs"} {
			golden(name, end.keys(key))
		}
		// There is no recording of a GPU, so this one is of a scene.
		golden("gpu", newScreenOn(noColour, size[0], size[1], Options{}).play(full, 0, 210).keys("x 4"))
	}
}

func TestGoldenFramesOfEachKindOfTerminal(t *testing.T) {
	for name, look := range map[string]draw.Look{
		"dark":       darkLook,
		"light":      {Profile: colorprofile.ANSI256},
		"16-colours": {Profile: colorprofile.ANSI},
		"no-color":   noColour,
		"ascii":      {Profile: colorprofile.ANSI, ASCII: true},
	} {
		matchesGolden(t, "look-"+name, demoUntil(t, look, sizes[0], roundsUntilMiss(t)).View().Content)
	}
}
