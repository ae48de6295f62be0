package history

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"llmtop/internal/history"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
	"llmtop/internal/sample/stream"
	"llmtop/test/lab"
	"llmtop/test/screen/terminal"
)

// TestRecordDemo is `make demo`. The story takes about a minute: an editor's short requests, an agent
// whose long prompt misses the cache in each turn, a sweep, and an Ollama runner killed at its container's limit.
func TestRecordDemo(t *testing.T) {
	if os.Getenv("LLMTOP_RECORD_DEMO") == "" {
		t.Skip("`make demo` runs it")
	}
	if !lab.Isolated(t) {
		return
	}
	user, docker := lab.NewUser(t), lab.StartDocker(t)
	user.Env = append(user.Env, "DOCKER_HOST="+docker.Host)
	ollama := docker.RunOllama(t, "ollama", lab.Ollama24, append(lab.Limit(280), "--cpu-shares", "30000"), lab.Small)
	measured := user.Run(t, "bandwidth", "--device", "cpu")
	if measured.Code != 0 {
		t.Fatalf("%+v", measured)
	}
	llama := lab.StartLlama(t, lab.Options{
		Release: lab.NewestLlama, Model: lab.Small, Port: 8080, Args: []string{"--metrics", "-np", "2", "-c", "4096", "-b", "128"},
	})
	agent, editor := startCaller(t, "agent", llama.URL+"/completion"), startCaller(t, "editor", llama.URL+"/completion")
	chat := startCaller(t, "chat", ollama.URL+"/api/generate")
	screen := terminal.Run(t, user.Command(t)).See(`llama-server.* idle`).Press("/llama-server\r")

	stopEditor := keepEditing(t, editor)
	time.Sleep(3 * time.Second)
	conversation := lab.Prompt(1020, 1)
	takeTurn := func(turn uint64) {
		// The agent's system prompt has a few words that change, as the time of day does.
		conversation += " " + lab.Prompt(30, 10+turn)
		agent.complete(strings.Join([]string{lab.Prompt(160, 2), lab.Prompt(4, 20+turn), conversation}, " "), 70)
	}
	for turn := range uint64(3) {
		takeTurn(turn)
	}
	stopEditor()

	screen.See(`llama-server.* idle`).Press("B").See(`custom sweep`).Press("\t\t1,2\t32\t128\t1\r")
	screen.See(`sweep now\?`).Press("y").See(`grid · done`)

	stopEditor = keepEditing(t, editor)
	generate := func(streamed bool, options map[string]any) string {
		return chat.send(map[string]any{"model": ollama.Model, "prompt": lab.Prompt(20, 3), "raw": true, "stream": streamed, "options": options})
	}
	generate(true, map[string]any{"num_predict": 36, "num_thread": 1, "num_ctx": 2048})
	go takeTurn(3)
	if generate(false, map[string]any{"num_predict": 150, "num_ctx": 32768, "use_mmap": false}) == "200" {
		t.Fatal("the runner lived")
	}
	screen.See(`OOM KILL.*ollama`)
	time.Sleep(3 * time.Second)
	screen.Press("\x03").Exits(130)
	stopEditor()
	writeDemo(t, filepath.Join(user.StateDir, "history"), docker.Inspect(t, "ollama", ".Id"))
}

// caller is a program that sends requests, so that llmtop has a name to find.
type caller struct {
	requests io.Writer
	statuses *bufio.Scanner
}

func startCaller(t *testing.T, name, url string) *caller {
	script, err := os.ReadFile("testdata/caller.py")
	lab.Check(t, err)
	path := filepath.Join(t.TempDir(), name)
	lab.Check(t, os.WriteFile(path, script, 0o600))
	cmd := exec.CommandContext(t.Context(), lab.Program(t, "python3"), path, url)
	cmd.Stderr = os.Stderr
	requests, err := cmd.StdinPipe()
	lab.Check(t, err)
	statuses, err := cmd.StdoutPipe()
	lab.Check(t, err)
	lab.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return &caller{requests, bufio.NewScanner(statuses)}
}

// send returns the reply's status, or "" if the caller has ended.
func (c *caller) send(body map[string]any) string {
	if json.NewEncoder(c.requests).Encode(body) != nil || !c.statuses.Scan() {
		return ""
	}
	return c.statuses.Text()
}

func (c *caller) complete(prompt string, tokens int) {
	c.send(map[string]any{"prompt": prompt, "n_predict": tokens, "stream": true})
}

// keepEditing asks for short completions of one file, with pauses, until stop is called.
func keepEditing(t *testing.T, editor *caller) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		random := rand.New(rand.NewPCG(1, 2))
		for ctx.Err() == nil {
			editor.complete(lab.Prompt(90, 4)+" "+lab.Prompt(5+random.IntN(20), random.Uint64()), 90+random.IntN(50))
			time.Sleep(time.Duration(200+random.IntN(700)) * time.Millisecond)
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// writeDemo copies the history, which unlike a --record file names its callers, without this machine's name,
// its folders, and the kills outside the demo's container.
func writeDemo(t *testing.T, dir, container string) {
	foreign := func(a sample.Account) bool { return a.Subject == 0 && a.ContainerID != container }
	files, err := history.List(dir)
	lab.Check(t, err)
	_ = os.Remove(demoFile)
	w, err := history.Create(demoFile)
	lab.Check(t, err)
	folders := strings.NewReplacer(lab.Dir(t), "/opt")
	for _, file := range files {
		for _, s := range samplesOf(t, file.Path) {
			if s.Start != nil {
				s.Start.BootID = ""
			}
			if s.Death != nil {
				s.Death.Evidence = slices.DeleteFunc(s.Death.Evidence, foreign)
			}
			stream.MapText(&s, func(text string) string {
				if text == probe.Hostname() {
					return "demo"
				}
				return folders.Replace(text)
			})
			w.Add(s)
		}
	}
	lab.Check(t, w.Close())
	lab.Check(t, os.Chmod(demoFile, 0o644))
}
