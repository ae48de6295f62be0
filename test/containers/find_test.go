package containers

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"llmtop/internal/fit"
	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

func dockerStats(t *testing.T, d *lab.Docker, name string) int64 {
	t.Helper()
	var used float64
	_, err := fmt.Sscanf(d.Do(t, "stats", "--no-stream", "--format", "{{.MemUsage}}", name), "%fMiB", &used)
	lab.Check(t, err)
	return int64(used * mib)
}

func TestEachServerIsOneRowWithDockersFigures(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d := lab.StartDocker(t)
	runLlama(t, d, "published", 9001, lab.Limit(600), lab.Small, "--no-mmap")
	d.Run(t, "hosted", []string{"--network", "host"}, llama(t, lab.Tiny, "--port", "9002")...)
	d.Run(t, "wrapped", []string{"--publish", "127.0.0.1:9003:80"}, "/bin/busybox", "sh", "-c", strings.Join(llama(t, lab.Tiny, "--port 80 --host 0.0.0.0; true"), " "))
	d.Run(t, "unrelated", nil, "/bin/busybox", "sleep", "600")
	watches := watchAs(t, d, root, member, distant)
	for v, w := range watches {
		for name, port := range map[string]int{"published": 9001, "hosted": 9002, "wrapped": 9003} {
			if s := w.UntilServer(t, name, in(name, monitor.Idle)); *s.URL != fmt.Sprint("http://127.0.0.1:", port) {
				t.Errorf("%s finds %s at %s", v, name, *s.URL)
			}
		}
	}
	want := dockerStats(t, d, "published")
	for v, w := range watches {
		if n := len(w.Fresh(t).Servers); n != 3 {
			t.Errorf("%s sees %d rows", v, n)
		}
		s := w.UntilServer(t, "memory", func(s monitor.Server) bool { return in("published", monitor.Idle)(s) && s.CPUPercent != nil })
		t.Logf("%s: %d bytes, docker stats %d", v, *s.MemoryBytes, want)
		if !lab.Within(*s.MemoryBytes, want, 0.02) || *s.MemoryLimitBytes != 600*mib || *s.AnonymousBytes < 100*mib {
			t.Errorf("%s: %d bytes of %d, %d anonymous; docker stats has %d", v, *s.MemoryBytes, *s.MemoryLimitBytes, *s.AnonymousBytes, want)
		}
	}
	for target, name := range map[string]string{"docker://hosted": "hosted", "9001": "published"} {
		w := member.user(t, d).Watch(t, target)
		w.UntilServer(t, target, func(s monitor.Server) bool { return in(name, monitor.Idle)(s) && s.MemoryBytes != nil })
		if n := len(w.Next(t).Servers); n != 1 {
			t.Errorf("%s gives %d rows", target, n)
		}
	}
}

func TestFollowedOverStopsAndRecreation(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d := lab.StartDocker(t)
	named := root.user(t, d).Watch(t, "docker://llm")
	if s := named.UntilState(t, monitor.Down); !strings.Contains(*s.Problem, "no such container") {
		t.Errorf("before it exists: %s", *s.Problem)
	}
	runLlama(t, d, "llm", 9001, lab.Limit(300), lab.Tiny)
	watches := watchAs(t, d, root, distant)
	watches["named"] = named
	until := func(state monitor.State) {
		t.Helper()
		for _, w := range watches {
			w.UntilServer(t, string(state), in("llm", state))
		}
	}
	until(monitor.Idle)
	for _, end := range []string{"kill", "stop"} {
		d.Do(t, end, "llm")
		until(monitor.Down)
		d.Do(t, "start", "llm")
		until(monitor.Idle)
	}
	d.Do(t, "rm", "--force", "llm")
	runLlama(t, d, "llm", 9002, nil, lab.Tiny)
	now := time.Now()
	for v, w := range watches {
		w.UntilServer(t, "its new port", func(s monitor.Server) bool { return s.State == monitor.Idle && strings.HasSuffix(*s.URL, ":9002") })
		settle(t, w, now)
		for _, snapshot := range w.Seen {
			for _, s := range snapshot.Servers {
				if !strings.HasSuffix(s.ID, "/llm") {
					t.Fatalf("%s shows a row %s", v, s.ID)
				}
			}
		}
		if deaths := about("llm", append(w.Events(monitor.OOMKill), w.Events(monitor.Crash)...)); len(deaths) > 0 {
			t.Errorf("%s: %s", v, deaths[0].Message)
		}
		n := 0
		for _, e := range w.Events(monitor.Restart) {
			n += max(e.Count, 1)
		}
		if n != 3 {
			t.Errorf("%s counts %d restarts of 3:\n%+v", v, n, w.Events(monitor.Restart))
		}
	}
}

// Ollama's runner listens on the container's own loopback, where no port can be published.
func TestOllamaSpeedFromOutsideItsNetwork(t *testing.T) {
	t.Parallel()
	lab.EachOllama(t, func(t *testing.T, r lab.Release) {
		t.Parallel()
		if !lab.Isolated(t) {
			return
		}
		d := lab.StartDocker(t)
		client := d.RunOllama(t, "ollama", r, nil, lab.Small)
		viewers := []viewer{root, member}
		if r != lab.Ollama24 { // it logs nothing as it works
			viewers = append(viewers, distant)
		}
		watches := watchAs(t, d, viewers...)
		client.Generate(t, lab.Request{Tokens: 1}).Wait(t)
		for _, w := range watches {
			w.UntilServer(t, "the model", func(s monitor.Server) bool { return s.Model != nil && s.State == monitor.Idle })
		}
		from := time.Now()
		// Long enough for the few packets of polls not to matter, however slowly it comes.
		reply := client.Generate(t, lab.Request{Tokens: 800})
		sent := reply.Wait(t)
		for v, w := range watches {
			w.Fresh(t)
			w.UntilState(t, monitor.Idle)
			last := w.Next(t).Servers[0]
			// A log first tells of a reply after 100 tokens and three seconds. Until then the rate is unknown, which is not zero.
			var rated float64
			var received int
			for i, s := range w.Seen[1:] {
				rate, began := s.Servers[0].DecodeTokS, w.Seen[i].Time
				if s.Time.After(from) && rate != nil {
					rated += *rate * s.Time.Sub(began).Seconds()
					received += reply.CountAt(s.Time) - reply.CountAt(began)
				}
			}
			total := maybe.Value(last.GeneratedTokens)
			t.Logf("%s counts %d of %d tokens; its rates add up to %.0f, of %d in those rounds", v, total, sent, rated, received)
			if !lab.Within(total, sent, 0.1) || received == 0 || !lab.Within(rated, received, 0.15) {
				t.Errorf("%s is off; notes: %v", v, last.Notes)
			}
		}
	})
}

func TestFitTakesTheSettingsOfOllamasContainer(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d := lab.StartDocker(t)
	client := d.RunOllama(t, "ollama", lab.Ollama40, []string{"--env", "OLLAMA_CONTEXT_LENGTH=12288"}, lab.Tiny)
	for v, want := range map[viewer]int64{root: 12288, member: 12288, distant: 12288, outsider: 4096} {
		u := v.user(t, d)
		u.Env = append(u.Env, "OLLAMA_HOST="+client.URL)
		result := u.Run(t, "fit", "--json", "--vram", "0", client.Model)
		saysUnread := strings.Contains(result.Stdout, "settings cannot be read")
		if lab.Decode[fit.Answer](t, result, 0).Context != want || saysUnread != (v == outsider) {
			t.Errorf("%s: want a context of %d: %s", v, want, result.Stdout)
		}
	}
}

// With no network at all, not even Ollama's own port can be reached.
func TestOllamaWithNoNetwork(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d := lab.StartDocker(t)
	model := d.RunOllama(t, "published", lab.Ollama40, nil, lab.Small).Model
	d.Run(t, "sealed", []string{"--network", "none", "--volumes-from", "published", "--env", "OLLAMA_MODELS=/models"}, lab.Ollama40.Path(t), "serve")
	d.Do(t, "rm", "--force", "published")
	watches := watchAs(t, d, root, member, distant)
	generate := func(tokens int) {
		lab.Until(t, "a reply", func() bool {
			_, err := d.Try("exec", "sealed", "/bin/busybox", "wget", "-qO/dev/null", "http://127.0.0.1:11434/api/generate",
				"--post-data", fmt.Sprintf(`{"model":%q,"prompt":"a","options":{"num_predict":%d}}`, model, tokens))
			return err == nil
		})
	}
	generate(1)
	for _, w := range watches {
		w.UntilServer(t, "the model", func(s monitor.Server) bool {
			return in("sealed", monitor.Idle)(s) && s.Model != nil && *s.Model == model+":latest" && s.GeneratedTokens != nil
		})
	}
	generate(250)
	now := time.Now()
	for v, w := range watches {
		w.UntilServer(t, "its speed", func(s monitor.Server) bool { return s.DecodeTokS != nil && *s.DecodeTokS > 0 })
		s := w.Until(t, "the end", func(s monitor.Snapshot) bool {
			return s.Time.Sub(now) > 2*time.Second && *s.Servers[0].GeneratedTokens >= 225
		}).Servers[0]
		if !lab.Within(*s.GeneratedTokens, 250, 0.1) || s.URL != nil {
			t.Errorf("%s counts %d tokens of 250, at %v", v, *s.GeneratedTokens, s.URL)
		}
	}
}

func TestLimitOfTheContainerThatLlmtopIsIn(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d := lab.StartDocker(t)
	runLlama(t, d, "both", 9001, lab.Limit(400), lab.Tiny)
	var s monitor.Snapshot
	lab.Check(t, json.Unmarshal([]byte(d.Do(t, "exec", "both", lab.PlainBinary(t), "watch", "--json", "--count", "1")), &s))
	if len(s.Servers) != 1 || s.Servers[0].MemoryLimitBytes == nil || *s.Servers[0].MemoryLimitBytes != 400*mib {
		t.Errorf("got %+v", s.Servers)
	}
}

func TestPodman(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d := lab.StartPodman(t)
	w := root.user(t, d).Watch(t)
	w.Next(t)
	d.Run(t, "llm", append(lab.Limit(200), "--network", "host"), llama(t, lab.Tiny)...)
	w.UntilServer(t, "its limit", func(s monitor.Server) bool {
		return in("llm", monitor.Idle)(s) && s.MemoryLimitBytes != nil && *s.MemoryLimitBytes == 200*mib
	})
	d.Do(t, "kill", "llm")
	d.Run(t, "big", append(lab.Limit(60), "--network", "none"), llama(t, lab.Small, "--no-mmap")...)
	d.Do(t, "wait", "big")
	settle(t, w, time.Now())
	if big, llm := about("big", w.Events(monitor.OOMKill)), about("llm", append(w.Events(monitor.OOMKill), w.Events(monitor.Crash)...)); len(big) != 1 || len(llm) != 0 {
		t.Errorf("the one that outgrew its limit: %+v\nthe one that was told to end: %+v", big, llm)
	}
}
