package oom

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestKernelLog(t *testing.T) {
	ring, err := OpenRing("testdata")
	if err != nil {
		t.Fatal(err)
	}
	defer ring.Close()
	const container = "/docker/c291788c1329cba1f69c4569fbb841acf16b6118b99cba524ba8ca56b36684fc"
	want := []Kill{
		{By: Kernel, PID: 20696, Name: "ollama", Cgroup: container, LimitCgroup: container, LimitBytes: 900 << 20, AnonymousBytes: 752964 << 10},
		{By: Kernel, PID: 4242, Name: "ollama", Cgroup: "/system.slice/ollama.service", AnonymousBytes: 29 << 30},
		{By: Kernel, PID: 77, Name: "llama-server", LimitCgroup: "?", AnonymousBytes: 305480 << 10},
	}
	got := ring.Read()
	if len(got) != len(want) {
		t.Fatalf("got %+v", got)
	}
	if apart := got[2].At.Sub(got[1].At).Round(time.Second); apart != 1000*time.Second {
		t.Errorf("the last two kills are %v apart", apart)
	}
	for i, lines := range []int{4, 3, 1} {
		if len(got[i].Lines) != lines {
			t.Errorf("kill %d has the lines %q", i, got[i].Lines)
		}
		if got[i].At, got[i].Lines = (time.Time{}), nil; !reflect.DeepEqual(got[i], want[i]) {
			t.Errorf("got %+v, want %+v", got[i], want[i])
		}
	}
	if again := ring.Read(); again != nil {
		t.Errorf("read again: %+v", again)
	}
}

func TestCounter(t *testing.T) {
	c, err := OpenCounter("testdata")
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	for range 2 {
		if n, ok := c.Read(); n != 4 || !ok {
			t.Errorf("got %d, %v", n, ok)
		}
	}
}

func TestKillersInUserSpace(t *testing.T) {
	const unit = "/system.slice/ollama.service"
	for _, c := range []struct {
		from, text string
		want       Kill
	}{
		{Oomd, "Killed " + unit + " due to memory pressure for /system.slice being 61.07% > 50.00% for > 20s with reclaim activity", Kill{By: Oomd, Cgroup: unit}},
		{Oomd, "Marked " + unit + " for killing due to memory used (15) / total (16) and swap used (8) / total (8) being more than 90.00%", Kill{By: Oomd, Cgroup: unit}},
		{Oomd, "        Path: " + unit, Kill{}},
		{Earlyoom, `sending SIGTERM to process 812 uid 1000 "llama-server": oom_score 901, oom_score_adj 0, VmRSS 14000 MiB, cmdline "llama-server --api-key hunter2"`,
			Kill{By: Earlyoom, PID: 812, Name: "llama-server", AnonymousBytes: 14000 << 20}},
		{Earlyoom, `sending SIGKILL to process 9 "ollama": badness 870, VmRSS 1 MiB`, Kill{By: Earlyoom, PID: 9, Name: "ollama", AnonymousBytes: 1 << 20}},
		{Earlyoom, "sending SIGTERM when mem <= 10.00% and swap <= 10.00%,", Kill{}},
		{"sshd", "Out of memory: Killed process 1 (x) total-vm:1kB, anon-rss:1kB", Kill{}},
	} {
		got, _ := new(Parser).Line(time.Time{}, c.from, c.text)
		if strings.Contains(strings.Join(got.Lines, ""), "hunter2") {
			t.Errorf("kept a key: %q", got.Lines)
		}
		if got.Lines = nil; !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v", c.text, got)
		}
	}
}

func FuzzParser(f *testing.F) {
	f.Add("memory: usage 1kB, limit 99999999999999999999kB\noom-kill:,task_memcg=,task=\nOut of memory: Killed process 1 () anon-rss:1kB")
	f.Add("Marked / for killing due to \nsending SIGTERM to process 2 \"\": VmRSS 9223372036854775807 MiB")
	f.Fuzz(func(t *testing.T, log string) {
		var p Parser
		for line := range strings.SplitSeq(log, "\n") {
			for _, from := range []string{Kernel, Oomd, Earlyoom} {
				if k, _ := p.Line(time.Time{}, from, line); len(k.Lines) > 5 || k.PID < 0 || k.LimitBytes < 0 || k.AnonymousBytes < 0 {
					t.Errorf("got %+v", k)
				}
			}
		}
	})
}

// Any program may write to the kernel's log, but only under a priority of its own.
func FuzzRing(f *testing.F) {
	const killed = "Out of memory: Killed process 7 (llama-server) total-vm:9kB, anon-rss:8kB, file-rss:0kB"
	f.Add("3,1,9223372036854775807,-;" + killed + "\n12,2,5,-;" + killed + "\n")
	root := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		_ = os.Mkdir(filepath.Join(root, "dev"), 0o700)
		if err := os.WriteFile(filepath.Join(root, "dev/kmsg"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		ring, err := OpenRing(root)
		if err != nil {
			t.Fatal(err)
		}
		defer ring.Close()
		kills := ring.Read()
		if _, err := json.Marshal(kills); err != nil || len(kills) > len(regexp.MustCompile(`(?m)^.,`).FindAllString(text, -1)) {
			t.Errorf("got %+v, %v", kills, err)
		}
	})
}
