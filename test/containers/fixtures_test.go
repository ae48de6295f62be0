package containers

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/probe/cgroup"
	"llmtop/test/lab"
)

// Nothing here may run the machine or a GPU out of memory. A real server is ended with
// SIGKILL, and the killer's own record of that is a fixture.

func appendTo(t *testing.T, path, text string) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	lab.Check(t, err)
	defer f.Close()
	_, err = f.WriteString(text)
	lab.Check(t, err)
}

func journalEntry(from, text string) string {
	message, _ := json.Marshal(text)
	return fmt.Sprintf(`{"__REALTIME_TIMESTAMP":"%d","SYSLOG_IDENTIFIER":%q,"MESSAGE":%s}`+"\n", time.Now().UnixMicro(), from, message)
}

func mount(t *testing.T, args ...string) {
	t.Helper()
	lab.Check(t, exec.CommandContext(t.Context(), "mount", args...).Run())
}

func TestBareProcessKilled(t *testing.T) {
	t.Parallel()
	const killed = "Out of memory: Killed process %d (llama-server) total-vm:48211320kB, anon-rss:30408704kB, file-rss:0kB, shmem-rss:0kB, UID:0"
	for name, c := range map[string]struct {
		// record gives the lines for the kernel's log and the journal.
		record     func(pid int, group string) (kernel, journal string)
		counted    bool
		want       string
		confidence monitor.Confidence
	}{
		"kernel": {func(pid int, group string) (string, string) {
			return fmt.Sprintf("6,1,1,-;oom-kill:constraint=CONSTRAINT_NONE,global_oom,task_memcg=%s,task=llama-server,pid=%d,uid=0\n3,2,1,-;"+killed+"\n", group, pid, pid), ""
		}, true, "the machine ran out of memory", monitor.Certain},
		"kernel in the journal": {func(pid int, _ string) (string, string) { return "", journalEntry("kernel", fmt.Sprintf(killed, pid)) },
			true, "the machine ran out of memory", monitor.Certain},
		"count alone": {func(int, string) (string, string) { return "", "" }, true, "is not known", monitor.Likely},
		"oomd": {func(_ int, group string) (string, string) {
			return "", journalEntry("systemd-oomd", "Killed "+group+" due to memory pressure for / being 61.07% > 50.00% for > 20s with reclaim activity")
		}, false, "killed by systemd-oomd", monitor.Certain},
		"earlyoom": {func(pid int, _ string) (string, string) {
			return "", journalEntry("earlyoom", fmt.Sprintf(`sending SIGKILL to process %d uid 0 "llama-server": badness 901, VmRSS 14000 MiB`, pid))
		}, false, "killed by earlyoom", monitor.Certain},
		"kill -9 as another is killed": {func(int, string) (string, string) {
			return "3,2,1,-;Out of memory: Killed process 99999 (chrome) total-vm:1kB, anon-rss:1kB\n", ""
		}, true, "", ""},
		"kill -9": {func(int, string) (string, string) { return "", "" }, false, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if !lab.Isolated(t) {
				return
			}
			lab.NeedRoot(t)
			server := lab.StartLlama(t, lab.Options{})
			group := cgroup.Machine().Of(server.PID).Path
			dir := lab.TempDir(t, 0)
			appendTo(t, dir+"/vmstat", "nr_free_pages 1\noom_kill 0\n")
			appendTo(t, dir+"/kmsg", "")
			lab.Check(t, os.WriteFile(dir+"/journalctl", []byte("#!/bin/sh\ncat "+dir+"/journal\n"), 0o755))
			u := lab.NewUser(t)
			if kernel, _ := c.record(0, ""); kernel == "" {
				u = lab.NewUserAs(t, stranger)
				lab.Check(t, os.Chmod(dir+"/kmsg", 0o600))
			}
			mount(t, "--bind", dir+"/vmstat", "/proc/vmstat")
			mount(t, "--bind", dir+"/kmsg", "/dev/kmsg")
			mount(t, "-t", "tmpfs", "tmpfs", "/sys/fs/cgroup") // the real count would deny the kill
			u.Env = append(u.Env, "PATH="+dir+":"+os.Getenv("PATH"))
			w := u.Watch(t)
			w.UntilState(t, monitor.Idle)

			kernel, entries := c.record(server.PID, group)
			appendTo(t, dir+"/kmsg", kernel)
			appendTo(t, dir+"/journal", entries)
			server.Kill()
			if c.counted {
				lab.Check(t, os.WriteFile(dir+"/vmstat", []byte("nr_free_pages 1\noom_kill 1\n"), 0o644))
			}
			settle(t, w, time.Now())
			events := slices.Concat(w.Events(monitor.OOMKill), w.Events(monitor.Crash))
			if len(events) != min(len(c.want), 1) || c.confidence == monitor.Likely && events[0].Kind == monitor.OOMKill {
				t.Fatalf("got %+v", events)
			}
			for _, e := range events {
				if !strings.Contains(e.Message, c.want) || e.Confidence != c.confidence || e.ServerID == nil || *e.Model != lab.Tiny.Name() || len(e.PostMortem.Memory) == 0 {
					t.Errorf("got %+v\n%+v", e, e.PostMortem)
				}
			}
		})
	}
}

const gpuFailure = `srv  log_server_r: request:  {"prompt":"PRIVATE"}
ggml_backend_cuda_buffer_type_alloc_buffer: allocating 9216.00 MiB on device 0: cudaMalloc failed: out of memory
alloc_tensor_range: failed to allocate CUDA0 buffer of size 9663676416
llama_init_from_model: failed to initialize the context: failed to allocate buffer for kv cache
`

// watchUnit watches a real server in a unit whose cgroup v2 files and journal are fixtures.
func watchUnit(t *testing.T) (server *lab.Server, w *lab.Watch, log func(from, text string)) {
	t.Helper()
	u := lab.NewUserAs(t, stranger)
	server = lab.StartLlama(t, lab.Options{})
	dir := lab.TempDir(t, 0)
	appendTo(t, dir+"/cgroup", "0::/system.slice/llama-server.service\n")
	mount(t, "--bind", dir+"/cgroup", fmt.Sprintf("/proc/%d/cgroup", server.PID))
	mount(t, "-t", "tmpfs", "tmpfs", "/sys/fs/cgroup")
	for _, tree := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		group := tree + "/system.slice/llama-server.service/"
		lab.Check(t, os.MkdirAll(group, 0o755))
		for name, text := range map[string]string{"max": "2147483648", "current": "5000", "stat": "active_anon 4000"} {
			appendTo(t, group+"memory."+name, text+"\n")
		}
	}
	log = func(from, text string) { appendTo(t, dir+"/journal", journalEntry(from, text)) }
	log("llama-server", "main: model loaded")
	lab.Check(t, os.WriteFile(dir+"/journalctl", []byte(`#!/bin/sh
case "$*" in
*--unit=llama-server.service*--follow*) exec tail -f `+dir+`/journal ;;
*--unit=llama-server.service*) cat `+dir+`/journal ;;
esac`), 0o755))
	u.Env = append(u.Env, "PATH="+dir+":"+os.Getenv("PATH"))
	return server, u.Watch(t, server.URL), log
}

func TestUnitsCrash(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	server, w, log := watchUnit(t)
	w.UntilState(t, monitor.Idle)
	log("systemd", "llama-server.service: Main process exited, code=exited, status=3/NOTIMPLEMENTED")
	if settle(t, w, time.Now()); len(w.Events(monitor.Crash)) > 0 {
		t.Fatalf("the end of another process is taken for the server's: %+v", w.Events(monitor.Crash))
	}
	server.Kill()
	log("systemd", "llama-server.service: Main process exited, code=killed, status=11/SEGV")
	// Where another program was killed just then, the cause is not known until the journal's line is read.
	first := w.UntilEvent(t, monitor.Crash)
	named := func(e monitor.Event) bool {
		return e.ID == first.ID && strings.Contains(e.Message, "segmentation fault")
	}
	w.Until(t, "its cause", func(monitor.Snapshot) bool { return slices.ContainsFunc(w.Events(monitor.Crash), named) })
	if first.ServerID == nil {
		t.Errorf("got %+v", first)
	}
}

func TestUnitsLimitAndJournal(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	_, w, log := watchUnit(t)
	if s := w.UntilState(t, monitor.Idle); s.MemoryLimitBytes == nil || *s.MemoryLimitBytes != 2<<30 {
		t.Errorf("got %+v", s)
	}
	log("llama-server", "CUDA error: out of memory")
	if e := w.UntilEvent(t, monitor.GPUOOM); e.ServerID == nil {
		t.Errorf("got %+v", e)
	}
}

func TestGPUOutOfMemoryInALog(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	server := lab.StartLlama(t, lab.Options{Args: []string{"-ngl", "99", "-c", "4096", "-np", "2"}})
	named := lab.TempDir(t, 0) + "/named.log"
	appendTo(t, named, "")
	watches := map[string]*lab.Watch{server.LogPath: lab.NewUser(t).Watch(t), named: lab.NewUser(t).Watch(t, "--log", named, server.URL)}
	for path, w := range watches {
		w.UntilState(t, monitor.Idle)
		appendTo(t, path, gpuFailure)
	}
	now := time.Now()
	for path, w := range watches {
		settle(t, w, now)
		events := w.Events(monitor.GPUOOM)
		if len(events) != 1 || events[0].ServerID == nil || !strings.Contains(*events[0].Advice, "fewer than 99 layers") || strings.Contains(w.Stdout(), "PRIVATE") {
			t.Errorf("%s: %+v", path, events)
		}
	}

	server.Kill()
	u := lab.NewUser(t)
	if events := pastEvents(t, u, monitor.GPUOOM, "--log", named); len(events) != 1 || len(events[0].PostMortem.LogTail) != 3 {
		t.Errorf("with its server gone: %+v", events)
	}
	lab.Check(t, os.Chtimes(named, now.Add(-2*time.Hour), now.Add(-2*time.Hour)))
	if events := pastEvents(t, u, monitor.GPUOOM, "--log", named, "--since", "1h"); len(events) != 0 {
		t.Errorf("since an hour ago: %+v", events)
	}
	for _, bad := range []string{named + ".missing", os.TempDir()} {
		if r := u.Run(t, "watch", "--log", bad); r.Code != 2 || !strings.Contains(r.Stderr, bad) {
			t.Errorf("--log %s: %+v", bad, r)
		}
	}
}
