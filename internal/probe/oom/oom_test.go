package oom

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"llmtop/internal/sample"
)

func TestKernelLog(t *testing.T) {
	ring, err := OpenRing("testdata")
	if err != nil {
		t.Fatal(err)
	}
	defer ring.Close()
	const container = "/docker/c291788c1329cba1f69c4569fbb841acf16b6118b99cba524ba8ca56b36684fc"
	want := []sample.Account{
		{By: sample.KernelLog, PID: 20696, Process: "ollama", Cgroup: container, LimitCgroup: container, AtLimit: true, LimitBytes: 900 << 20, AnonymousBytes: 752964 << 10},
		{By: sample.KernelLog, PID: 4242, Process: "ollama", Cgroup: "/system.slice/ollama.service", HostFull: true, AnonymousBytes: 29 << 30},
		{By: sample.KernelLog, PID: 77, Process: "llama-server", AtLimit: true, AnonymousBytes: 305480 << 10},
	}
	got := slices.DeleteFunc(ring.Read(), func(a sample.Account) bool { return a.By == sample.KernelGroup })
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
		want       sample.Account
	}{
		{Oomd, "Killed " + unit + " due to memory pressure for /system.slice being 61.07% > 50.00% for > 20s with reclaim activity", sample.Account{By: sample.Oomd, Cgroup: unit}},
		{Oomd, "Marked " + unit + " for killing due to memory used (15) / total (16) and swap used (8) / total (8) being more than 90.00%", sample.Account{By: sample.Oomd, Cgroup: unit}},
		{Oomd, "        Path: " + unit, sample.Account{}},
		{Earlyoom, `sending SIGTERM to process 812 uid 1000 "llama-server": oom_score 901, oom_score_adj 0, VmRSS 14000 MiB, cmdline "llama-server --api-key hunter2"`,
			sample.Account{By: sample.Earlyoom, PID: 812, Process: "llama-server", AnonymousBytes: 14000 << 20}},
		{Earlyoom, `sending SIGKILL to process 9 "ollama": badness 870, VmRSS 1 MiB`, sample.Account{By: sample.Earlyoom, PID: 9, Process: "ollama", AnonymousBytes: 1 << 20}},
		{Earlyoom, "sending SIGTERM when mem <= 10.00% and swap <= 10.00%,", sample.Account{}},
		{"sshd", "Out of memory: Killed process 1 (x) total-vm:1kB, anon-rss:1kB", sample.Account{}},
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

func TestFaults(t *testing.T) {
	type account = sample.Account
	const amd, xid = "amdgpu 0000:c2:00.0: ", "NVRM: Xid (PCI:0000:01:00): "
	for _, c := range []struct {
		text string
		want account
	}{
		{"llama-server[812]: segfault at 0 ip 7f1 sp 7ff error 4 in libggml.so", account{By: sample.Segfault, PID: 812, Process: "llama-server"}},
		{"traps: ollama[9] trap invalid opcode ip:7f1 sp:7ff error:0", account{By: sample.BadInstruction, PID: 9, Process: "ollama"}},
		{"traps: ollama[9] general protection fault ip:7f1 sp:7ff error:0", account{By: sample.Segfault, PID: 9, Process: "ollama"}},
		{xid + "31, pid=80, name=llama-server, Ch 00000008", account{By: sample.GPUFault, Xid: 31, PID: 80, Process: "llama-server"}},
		{xid + "79, pid='<unknown>', name=<unknown>, GPU has fallen off", account{By: sample.GPUFault, Xid: 79}},
		{"NVRM: Check failed: Out of memory [NV_ERR_NO_MEMORY] (0x00000051)", account{By: sample.GPUNoMemory}},
		{amd + "ring gfx_0.0.0 timeout, signaled seq=1, emitted seq=3", account{By: sample.GPUFault}},
		{amd + " Process llama-server pid 12 thread llama-server pid 13", account{By: sample.GPUFault, PID: 12, Process: "llama-server"}},
		{"[drm:amdgpu_job_timedout [amdgpu]] *ERROR* Process information: process a pid 5 thread b pid 6", account{By: sample.GPUFault, PID: 5, Process: "a"}},
		{"i915 0000:00:02.0: [drm] GPU HANG: ecode 12:1:85dffffb, in ollama [44]", account{By: sample.GPUFault, PID: 44, Process: "ollama"}},
		{"Tasks in /a.scope are going to be killed due to memory.oom.group set", account{By: sample.KernelGroup, Cgroup: "/a.scope"}},
		{amd + "ring gfx_0.0.0 uses VM inv eng 0 on hub 0", account{}},
		{"NVRM: loading NVIDIA UNIX x86_64 Kernel Module", account{}},
	} {
		got, _ := new(Parser).Line(time.Time{}, Kernel, c.text)
		got.Lines = nil
		if !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v", c.text, got)
		}
	}
}

func TestJournalIsAskedForItsNewestLinesAndTheKernelsOwn(t *testing.T) {
	dir := t.TempDir()
	const script = `#!/bin/sh
case "$*" in *--reverse*_TRANSPORT=kernel*) ;; *) exit 1 ;; esac
line() { printf '{"__REALTIME_TIMESTAMP":"%s","_BOOT_ID":"b","SYSLOG_IDENTIFIER":"%s","MESSAGE":"%s"}\n' "$@"; }
line 4 systemd "llm.service: Failed with result 'oom-kill'."
line 3 kernel "Out of memory: Killed process 7 (llama-server) total-vm:9kB, anon-rss:8kB"
line 2 kernel "[UFW BLOCK] IN=eth0"
line 1 kernel "oom-kill:constraint=CONSTRAINT_NONE,global_oom,task_memcg=/llm.service,task=llama-server,pid=7"
`
	if err := os.WriteFile(filepath.Join(dir, "journalctl"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	j, err := ReadJournal(t.Context(), time.Time{}, Sources{Kernel: true})
	if err != nil || !j.HasKernel || len(j.Accounts) != 2 {
		t.Fatalf("got %+v, %v", j, err)
	}
	if kill := j.Accounts[0]; kill.Cgroup != "/llm.service" || kill.Boot != "b" || j.Accounts[1].By != sample.UnitFailed {
		t.Errorf("got %+v", j)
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
