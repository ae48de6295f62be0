package containers

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/deaths"
	"llmtop/internal/sample"
	"llmtop/test/lab"
)

func pastEvents(t *testing.T, u *lab.User, kind monitor.Kind, args ...string) (events []monitor.Event) {
	t.Helper()
	result := u.Run(t, append([]string{"events", "--json"}, args...)...)
	if result.Code != 0 {
		t.Fatalf("%+v", result)
	}
	for line := range strings.Lines(result.Stdout) {
		var e monitor.Event
		lab.Check(t, json.Unmarshal([]byte(line), &e))
		if e.Kind == kind {
			events = append(events, e)
		}
	}
	return events
}

func TestMainProcessKilledWhileLoading(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d := lab.StartDocker(t)
	watches := watchAs(t, d, root, member, distant)
	named := root.user(t, d).Watch(t, "docker://plain")
	named.Next(t)
	kills := map[string]int{"plain": 1, "removed": 1, "restarted": 3}
	for name, options := range map[string][]string{"plain": nil, "removed": {"--rm"}, "restarted": {"--restart", "on-failure:2"}} {
		d.Run(t, name, append(lab.Limit(60), options...), llama(t, lab.Small, "--no-mmap", "--api-key", "hunter2")...)
		lab.Until(t, name+" to end", func() bool { return d.Do(t, "ps", "--quiet") == "" })
	}
	now := time.Now()
	for v, w := range watches {
		settle(t, w, now)
		for name, want := range kills {
			untilKills(t, w, name, want)
			events := about(name, w.Events(monitor.OOMKill))
			if len(events) != want || len(about(name, w.Events(monitor.Crash))) > 0 {
				t.Fatalf("%s, %s: %d kills gave %+v, and the crashes %+v", v, name, want, events, w.Events(monitor.Crash))
			}
			e := events[want-1]
			if p := e.PostMortem; e.Confidence != monitor.Certain || !strings.Contains(e.Message, "60 MiB limit") || *p.LimitBytes != 60*mib ||
				!strings.Contains(*e.Advice, "`docker ") || len(p.LogTail) == 0 || *p.Restarts != int64(want-1) || *e.Model != lab.Small.Name() {
				t.Errorf("%s, %s: %+v\n%+v", v, name, e, p)
			}
		}
		if strings.Contains(w.Stdout(), "hunter2") {
			t.Errorf("%s shows the key", v)
		}
	}

	settle(t, named, now)
	untilKills(t, named, "plain", 1)
	for _, events := range [][]monitor.Event{named.Events(monitor.OOMKill), pastEvents(t, root.user(t, d), monitor.OOMKill, "docker://plain")} {
		if len(events) != 1 || maybe.Value(events[0].PostMortem.Container) != "plain" {
			t.Errorf("with one container named: %+v", events)
		}
	}

	// An llmtop that starts later, and has no recording.
	delete(kills, "removed")
	for _, v := range []viewer{root, distant} {
		listed, first := pastEvents(t, v.user(t, d), monitor.OOMKill), v.user(t, d).Watch(t)
		for name, want := range kills {
			untilKills(t, first, name, want)
			inList, inWatch := len(about(name, slices.Clone(listed))), len(about(name, first.Events(monitor.OOMKill)))
			if inList != want || inWatch != want {
				t.Errorf("%s, %s: of %d kills, events lists %d and watch %d", v, name, want, inList, inWatch)
			}
		}
	}
	d.Restart(t) // which forgets its events
	if text := distant.user(t, d).Run(t, "events").Stdout; strings.Count(text, "60 MiB limit") != 2 || !strings.Contains(text, "OOMKilled") {
		t.Errorf("from the containers' states alone:\n%s", text)
	}
}

func TestRunnerKilledWhileItsContainerLives(t *testing.T) {
	t.Parallel()
	lab.EachOllama(t, func(t *testing.T, r lab.Release) {
		t.Parallel()
		if !lab.Isolated(t) {
			return
		}
		d := lab.StartDocker(t)
		client := d.RunOllama(t, "ollama", r, lab.Limit(280), lab.Small)
		watches := watchAs(t, d, root, member, distant, outsider)
		for kill := range 2 {
			status, body := client.Post(t, "/api/generate", `{"model":"`+client.Model+`","prompt":"PRIVATE","stream":false,"options":{"num_ctx":32768,"use_mmap":false}}`)
			if status != 500 {
				t.Fatalf("the runner lived: %d %s", status, body)
			}
			// A daemon that is behind tells of two kills with one event.
			killed := time.Now()
			for _, w := range watches {
				settle(t, w, killed.Add(-2*time.Second))
				untilKills(t, w, ownKey(w), kill+1)
			}
		}
		now := time.Now()
		for v, w := range watches {
			settle(t, w, now)
			w.Until(t, "the daemon's word on the limit", func(monitor.Snapshot) bool {
				kills := about(ownKey(w), w.Events(monitor.OOMKill))
				return v == outsider || !slices.ContainsFunc(kills, func(e monitor.Event) bool { return e.PostMortem.Cause != deaths.Limit })
			})
			checkRunnerKills(t, v, w, client.Model)
		}
		for _, v := range []viewer{root, member, distant} {
			if events := about("ollama", pastEvents(t, v.user(t, d), monitor.OOMKill)); len(events) != 2 {
				t.Errorf("%s, later: 2 kills gave %+v", v, events)
			}
		}

		// Docker's OOMKilled stays up from the runner's kill, and the exit code is 137 too.
		d.Do(t, "kill", "ollama")
		now = time.Now()
		for v, w := range watches {
			own := ownKey(w)
			settle(t, w, now)
			if len(about(own, w.Events(monitor.OOMKill))) != 2 {
				t.Errorf("%s takes docker kill for a kill by the kernel", v)
			}
		}
	})
}

// ownKey is that of the only server. Root also sees other tests' kills, in the kernel's log.
func ownKey(w *lab.Watch) string {
	return sample.ParseServerID(w.Seen[len(w.Seen)-1].Servers[0].ID).Key
}

func checkRunnerKills(t *testing.T, v viewer, w *lab.Watch, model string) {
	t.Helper()
	events := about(ownKey(w), w.Events(monitor.OOMKill))
	if len(events) != 2 || len(w.Events(monitor.Crash)) > 0 {
		t.Fatalf("%s: 2 kills gave %+v, and the crashes %+v", v, events, w.Events(monitor.Crash))
	}
	e := events[1]
	if e.PostMortem.Role != deaths.Runner || !limitOrNotKnown(e, 280) || len(e.PostMortem.Memory) == 0 {
		t.Errorf("%s: %+v\n%+v", v, e, e.PostMortem)
	}
	if strings.Contains(w.Stdout(), "PRIVATE") {
		t.Errorf("%s shows the prompt", v)
	}
	if v == outsider { // it has neither the daemon's word nor the log
		return
	}
	tail := strings.Join(e.PostMortem.LogTail, "\n")
	named := maybe.Value(e.Model) == model+":latest" && maybe.Value(e.PostMortem.ContextTokens) >= 32768
	if e.PostMortem.Cause != deaths.Limit || !named || tail == "" || strings.Contains(tail, "/api/ps") {
		t.Errorf("%s: %+v\n%s", v, e, tail)
	}
}

// On cgroup v1 a user with no rights can see that it was killed, but not always at which limit.
func TestKillSeenWithNoRights(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d := lab.StartDocker(t)
	runLlama(t, d, "llm", 9001, append(lab.Limit(200), "--shm-size", "1g"), lab.Small, "--no-mmap", "-c", "256")
	w := outsider.user(t, d).Watch(t)
	id := w.UntilState(t, monitor.Idle).ID
	d.Do(t, "exec", "--detach", "llm", "/bin/busybox", "dd", "if=/dev/zero", "of=/dev/shm/hoard", "bs=64k")
	d.Do(t, "wait", "llm")
	var events []monitor.Event
	w.Until(t, "its death", func(monitor.Snapshot) bool {
		events = about(sample.ParseServerID(id).Key, append(w.Events(monitor.OOMKill), w.Events(monitor.Crash)...))
		return len(events) > 0
	})
	if len(events) != 1 || !limitOrNotKnown(events[0], 200) {
		t.Fatalf("got %+v", events)
	}
	w.UntilServer(t, "its row to say why", func(s monitor.Server) bool { return maybe.Value(s.Problem) == events[0].Summary })
}

func limitOrNotKnown(e monitor.Event, limitMiB int64) bool {
	p := e.PostMortem
	return *p.LimitBytes == limitMiB*mib && slices.Contains([]deaths.Cause{deaths.Limit, deaths.Memory, deaths.Unknown}, p.Cause)
}

func TestSignalsAndCrashesAreNotCalledOOM(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d := lab.StartDocker(t)
	runLlama(t, d, "signalled", 9001, lab.Limit(300), lab.Tiny)
	watches := watchAs(t, d, root, member, distant)
	lab.Check(t, syscall.Kill(d.MainPID(t, "signalled"), syscall.SIGKILL))
	d.Run(t, "failed", lab.Limit(300), lab.Llama9222.Path(t), "-m", "/missing.gguf")
	d.Do(t, "wait", "failed")
	// One time in fifty, llama-server ends before it has written its log.
	cause := "exited with code 1"
	if strings.Contains(d.Logs(t, "failed"), "exiting due to model loading error") {
		cause = "missing.gguf"
	}
	now := time.Now()
	for v, w := range watches {
		settle(t, w, now)
		for name, words := range map[string]string{"signalled": "SIGKILL", "failed": cause} {
			kills, crashes := about(name, w.Events(monitor.OOMKill)), about(name, w.Events(monitor.Crash))
			if len(kills) > 0 || len(crashes) != 1 || !strings.Contains(crashes[0].Message, words) {
				t.Errorf("%s, %s: kills %+v, crashes %+v", v, name, kills, crashes)
			}
		}
	}
}

func TestWarningComesBeforeTheKill(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d := lab.StartDocker(t)
	runLlama(t, d, "llm", 9001, append(lab.Limit(250), "--shm-size", "1g"), lab.Small, "--no-mmap", "-c", "256")
	w := root.user(t, d).Watch(t)
	w.UntilServer(t, "it to be idle", in("llm", monitor.Idle))
	d.Do(t, "exec", "--detach", "llm", "/bin/busybox", "sh", "-c", "while /bin/busybox head -c 2000000 /dev/zero >>/dev/shm/hoard; do /bin/busybox sleep 0.25; done")
	w.Until(t, "the kill", func(monitor.Snapshot) bool { return len(about("llm", w.Events(monitor.OOMKill))) > 0 })
	kill, warnings := about("llm", w.Events(monitor.OOMKill))[0], w.Events(monitor.MemoryWarning)
	if len(warnings) != 1 || !warnings[0].Time.Before(kill.Time) || warnings[0].SecondsLeft == nil {
		t.Fatalf("warnings: %+v", warnings)
	}
	t.Logf("%s; it took %v", warnings[0].Message, kill.Time.Sub(warnings[0].Time))
	p := kill.PostMortem
	if len(p.Memory) < 4 || *p.Memory[len(p.Memory)-1].AnonymousBytes <= *p.Memory[0].AnonymousBytes || *p.State != monitor.Idle || *p.SlotsBusy != 0 {
		t.Errorf("post-mortem: %+v", p)
	}
}

func TestMappedWeightsThrashAndAreNotWarnedOf(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d := lab.StartDocker(t)
	// A copy of its own, which no other cgroup holds in the page cache, but for what is read ahead of its header.
	model := lab.TempDir(t, 0) + "/small.gguf"
	lab.Check(t, exec.CommandContext(t.Context(), "dd", "if="+lab.Small.Path(t), "of="+model, "bs=1M", "conv=fsync").Run())
	lab.Check(t, exec.CommandContext(t.Context(), "dd", "if="+model, "iflag=nocache", "count=0").Run())
	client := runLlama(t, d, "llm", 9001, append(lab.Limit(70), "--volume", model+":/small.gguf"), lab.Small, "-m", "/small.gguf", "-c", "256", "--no-warmup")
	w := root.user(t, d).Watch(t)
	stream := client.Generate(t, lab.Request{Tokens: 200})
	s := w.UntilServer(t, "thrashing", func(s monitor.Server) bool { return noted(s, "thrashing") })
	settle(t, w, time.Now())
	stream.Cancel()
	if *s.MappedBytes == 0 || len(w.Events(monitor.MemoryWarning)) > 0 {
		t.Errorf("%d bytes mapped, warnings %+v", *s.MappedBytes, w.Events(monitor.MemoryWarning))
	}
	w.UntilServer(t, "rest", func(s monitor.Server) bool { return s.State == monitor.Idle && !noted(s, "thrashing") })
}
