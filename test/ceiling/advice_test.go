package ceiling

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

var quoted = regexp.MustCompile("`([^`]+)`")

// settingsIn are the words between backticks in a piece of advice.
func settingsIn(step string) (quotes [][]string) {
	for _, match := range quoted.FindAllStringSubmatch(step, -1) {
		quotes = append(quotes, strings.Fields(match[1]))
	}
	return quotes
}

// adviceFor waits for the kill of a container. The kernel's log also tells of other tests' kills.
func adviceFor(t *testing.T, w *lab.Watch, container string) (steps []string) {
	t.Helper()
	w.Until(t, "the kill", func(s monitor.Snapshot) bool {
		for _, e := range s.Events {
			if e.Kind == monitor.OOMKill && maybe.Value(e.PostMortem.Container) == container {
				steps = e.AdviceSteps
			}
		}
		return steps != nil
	})
	t.Log(strings.Join(steps, "\n"))
	return steps
}

func TestEachPieceOfAdviceLetsAKilledContainerRun(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d, u := lab.StartDocker(t), lab.NewUser(t)
	u.Env = append(u.Env, "DOCKER_HOST="+d.Host)
	w := u.Watch(t)
	w.Next(t)
	// A token's cache is 16 KiB, and 512 bytes more in the draft model, so this context takes 462 MiB, and 252 with a q8_0 cache.
	model := lab.Model{Width: 256, Layers: 16, KVWidth: 256}
	start := func(name string, flags ...string) *lab.Client {
		port := fmt.Sprint(lab.FreePort(t))
		command := []string{lab.NewestLlama.Path(t), "-m", model.Path(t), "-t", "1", "--port", port, "-c", "28672"}
		command = append(command, "-md", lab.Tiny.Path(t), "--spec-type", "draft-simple")
		d.Run(t, name, append(lab.Limit(440), "--network", "host"), slices.Concat(command, flags)...)
		return &lab.Client{URL: "http://127.0.0.1:" + port}
	}
	answers := func(name string, client *lab.Client) {
		t.Helper()
		lab.Until(t, name+" to be ready", func() bool {
			status, _ := client.Get(t, "/health")
			if status == 0 && d.Inspect(t, name, ".State.Running") != "true" {
				t.Fatalf("%s died again: %s", name, d.Logs(t, name))
			}
			return status == http.StatusOK
		})
		client.Generate(t, lab.Request{Prompt: lab.Prompt(64, 1), Tokens: 2}).Wait(t)
		d.Do(t, "kill", name)
	}

	killed := start("llm")
	steps := adviceFor(t, w, "llm")
	sum := regexp.MustCompile(`^It needs about [56]\d\d MiB: 1\d weights \+ 462 KV cache \+ \d+ buffers; the limit is 440 MiB\.$`)
	if len(steps) != 4 || !sum.MatchString(steps[0]) {
		t.Fatal("want the sum, a limit, a cache type and a context")
	}
	lab.Until(t, "its end", func() bool { return d.Inspect(t, "llm", ".State.Running") == "false" })
	d.Do(t, settingsIn(steps[1])[0][1:]...)
	d.Do(t, "start", "llm")
	answers("llm", killed)
	for i, step := range steps[2:] {
		name := fmt.Sprint("changed", i)
		answers(name, start(name, settingsIn(step)[0]...))
	}
}

func TestAdvisedLimitLetsOllamaLoad(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	d, u := lab.StartDocker(t), lab.NewUser(t)
	u.Env = append(u.Env, "DOCKER_HOST="+d.Host)
	model := lab.Model{Width: 256, Layers: 16, KVWidth: 256}
	client := d.RunOllama(t, "ai", lab.Ollama40, lab.Limit(400), model)
	w := u.Watch(t)
	w.UntilServer(t, "Ollama", func(s monitor.Server) bool { return s.State == monitor.Idle })
	request := fmt.Sprintf(`{"model": %q, "prompt": "a", "stream": false, "options": {"num_ctx": 32768, "num_predict": 2}}`, model.Name())
	if status, body := client.Post(t, "/api/generate", request); status == http.StatusOK {
		t.Fatalf("512 MiB of cache fit in 400: %s", body)
	}
	steps := adviceFor(t, w, "ai")
	if len(steps) < 2 || !strings.Contains(steps[0], "512 KV cache") {
		t.Fatal("want the sum and a limit")
	}
	d.Do(t, settingsIn(steps[1])[0][1:]...)
	if status, body := client.Post(t, "/api/generate", request); status != http.StatusOK {
		t.Errorf("under the advised limit: %s", body)
	}
}
