// Package vm tests deaths on systemd and cgroup v2. `make vm` boots a virtual machine, in which three
// users watch while servers die; the other tests replay what they recorded, and need no rights.
package vm

import (
	"flag"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

var (
	results = flag.String("boot", "", "boot the virtual machine, and keep what it wrote in this folder")
	chosen  = flag.String("scenarios", "", "with -boot, the names of the scenarios to run, if not all")
	record  = flag.String("record", "", "with -boot, keep the recordings in this folder of testdata")
)

// The users are root, one in the groups adm and docker, and one in no group.
var users = []string{"root", "admin", plain}

const plain = "plain"

func TestInTheMachine(t *testing.T) {
	if *results == "" {
		t.Skip("run `make vm`")
	}
	names := strings.Fields(*chosen)
	if len(names) == 0 {
		names = slices.Collect(maps.Keys(truths))
	}
	for _, name := range names {
		if _, known := truths[name]; !known {
			t.Fatalf("guest.sh has no scenario %q", name)
		}
	}
	pattern := "^(" + strings.Join(names, "|") + ")$"
	lab.NeedRoot(t)
	lab.Program(t, "qemu-system-x86_64")
	lab.NewestLlama.Path(t)
	lab.Ollama40.Path(t)
	boot := exec.CommandContext(t.Context(), "./boot.sh", lab.Dir(t), string(lab.Ollama40), lab.Tiny.Path(t), lab.PlainBinary(t), *results, pattern)
	boot.Stdout, boot.Stderr = os.Stdout, os.Stderr
	lab.Check(t, boot.Run())
	if *record != "" {
		keepRecordings(t)
	}
	failures, err := os.ReadFile(filepath.Join(*results, "failures"))
	lab.Check(t, err)
	if len(failures) > 0 {
		t.Errorf("%s", failures)
	}
	scenarios := readScenarios(t, *results)
	if len(scenarios) != len(names) {
		t.Errorf("%d scenarios of %d ran", len(scenarios), len(names))
	}
	for _, user := range users {
		t.Run(user, func(t *testing.T) {
			file := filepath.Join(*results, user)
			var live []monitor.Event
			for _, snapshot := range readLines[monitor.Snapshot](t, file+".json") {
				live = append(live, snapshot.Events...)
			}
			checkRepeats(t, live)
			check(t, scenarios, user, watched, live)
			check(t, scenarios, user, watched, readLines[monitor.Event](t, file+"-events.json"))
			check(t, scenarios, user, traced, readLines[monitor.Event](t, file+"-traces.json"))
		})
	}
}

func keepRecordings(t *testing.T) {
	t.Helper()
	folder := filepath.Join("testdata", *record)
	lab.Check(t, os.MkdirAll(folder, 0o755))
	names := []string{"scenarios"}
	for _, user := range users {
		names = append(names, user+".jsonl.gz", user+"-later.jsonl.gz")
	}
	for _, name := range names {
		data, err := os.ReadFile(filepath.Join(*results, name))
		lab.Check(t, err)
		lab.Check(t, os.WriteFile(filepath.Join(folder, name), data, 0o644))
	}
}
