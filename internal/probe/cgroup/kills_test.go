package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestEachKillIsPutDownToOneGroup(t *testing.T) {
	root := t.TempDir()
	write := func(path, text string) {
		path = filepath.Join(root, path)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	count := func(group string, hits, kills int) {
		write("cg"+group+"/memory.events", fmt.Sprintf("max 9\noom %d\noom_kill %d\noom_group_kill 0\n", hits, kills))
	}
	write("proc/self/mountinfo", "1 1 0:1 / /cg rw - cgroup2 cgroup2 rw")
	ledger := New(root).NewLedger()
	expect := func(step string, machine int64, want ...string) {
		t.Helper()
		var got []string
		for _, r := range ledger.Read(machine) {
			got = append(got, fmt.Sprint(r.Path, " ", r.LimitHits, " ", r.Kills))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", step, got, want)
		}
	}

	count("/system.slice", 1, 2)
	count("/system.slice/a.service", 1, 1)
	expect("one in a unit, one in a unit that has gone", 2, "/system.slice/a.service 1 1", "/system.slice 0 1")
	expect("nothing new", 2)

	count("/system.slice", 1, 3)
	count("/system.slice/a.service", 1, 2)
	expect("the groups are ahead of the machine", 2, "/system.slice/a.service 0 1")
	expect("the machine catches up", 3)

	if err := os.RemoveAll(filepath.Join(root, "cg/system.slice/a.service")); err != nil {
		t.Fatal(err)
	}
	count("/system.slice", 2, 4)
	expect("the unit went with a further kill, and one was in the root group", 5, "/system.slice 1 1", " 0 1")
	if !ledger.SeesAllLimits() {
		t.Error("the whole tree is in sight")
	}
}
