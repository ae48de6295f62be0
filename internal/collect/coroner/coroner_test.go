package coroner

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/sample"
)

func TestACgroupsKillIsToldOnce(t *testing.T) {
	for name, keys := range map[string][][]string{
		"a server that changed its key": {{"old"}, {"new"}},
		"two rows of one server":        {{"new", "other"}},
	} {
		root := t.TempDir()
		write := func(path, text string) {
			path = filepath.Join(root, path)
			if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
				t.Fatal("cannot write", path)
			}
		}
		write("proc/self/mountinfo", "1 1 0:1 / /cg rw - cgroup2 cgroup2 rw")
		write("proc/1/cgroup", "0::/llm.service")
		write("cg/llm.service/memory.events", "oom_kill 0")
		var told []string
		c := New(Options{Root: root, ReadLogs: func() {}, Emit: func(server string, d *sample.Death) {
			for range d.Accounts {
				told = append(told, server)
			}
		}})
		c.containers = containerwatch.New(containerwatch.Options{})
		for _, round := range keys {
			var subjects []Subject
			for _, key := range round {
				subjects = append(subjects, Subject{Key: key, Owns: true, Group: cgroup.New(root).Of(1), Processes: []Process{{PID: os.Getpid()}}})
			}
			c.Watch(subjects, nil)
			c.look()
		}
		write("cg/llm.service/memory.events", "oom_kill 1")
		c.gather(t.Context(), nil)
		if c.gather(t.Context(), nil); len(told) != 1 || told[0] != "new" {
			t.Errorf("%s: told of %q", name, told)
		}
	}
}

func TestOnlyAnEndBySIGKILLCanBeTheMachinesKill(t *testing.T) {
	for code, want := range map[int]bool{137: true, 139: false, 1: false} {
		now := time.Now()
		d := &dossier{file: &file{gone: []Process{{PID: 7}}}, accounts: []sample.Account{{By: sample.UnitExit, At: now, ExitCode: code}}}
		(&gathering{Coroner: &Coroner{unclaimed: 1, risen: now}, now: now, dossiers: []*dossier{d}}).hearHost()
		if got := slices.ContainsFunc(d.accounts, func(a sample.Account) bool { return a.By == sample.HostCount }); got != want {
			t.Errorf("exit code %d: tied to the machine's count: %v", code, got)
		}
	}
}
