// Package vm tests deaths on systemd and cgroup v2. `make vm` boots a virtual machine, in which three
// users watch while servers die; the other tests replay what they recorded, and need no rights.
package vm

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

var (
	results = flag.String("boot", "", "boot the virtual machine, and keep what it wrote in this folder")
	record  = flag.Bool("record", false, "with -boot, replace the recordings in testdata/boot")
)

// The users are root, one in the groups adm and docker, and one in no group.
var users = []string{"root", "admin", plain}

const plain = "plain"

func TestInTheMachine(t *testing.T) {
	if *results == "" {
		t.Skip("run `make vm`")
	}
	lab.NeedRoot(t)
	lab.Program(t, "qemu-system-x86_64")
	lab.NewestLlama.Path(t)
	lab.Ollama40.Path(t)
	boot := exec.CommandContext(t.Context(), "./boot.sh", lab.Dir(t), string(lab.Ollama40), lab.Tiny.Path(t), lab.PlainBinary(t), *results)
	boot.Stdout, boot.Stderr = os.Stdout, os.Stderr
	lab.Check(t, boot.Run())
	if *record {
		keepRecordings(t)
	}
	scenarios := readScenarios(t, *results)
	if len(scenarios) != len(truths) {
		t.Errorf("%d scenarios of %d ran", len(scenarios), len(truths))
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
	names := []string{"scenarios"}
	for _, user := range users {
		names = append(names, user+".jsonl.gz", user+"-later.jsonl.gz")
	}
	for _, name := range names {
		data, err := os.ReadFile(filepath.Join(*results, name))
		lab.Check(t, err)
		lab.Check(t, os.WriteFile(filepath.Join("testdata/boot", name), data, 0o644))
	}
}
