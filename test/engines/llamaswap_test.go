package engines_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

func counts(t *testing.T, w *lab.Watch, model string, tokens int) {
	t.Helper()
	w.UntilServer(t, fmt.Sprint(tokens, " tokens of ", model, " are counted"), func(e monitor.Server) bool {
		return is(e.Engine, "llama-swap") && is(e.Model, model) && e.State == monitor.Idle && is(e.GeneratedTokens, int64(tokens))
	})
}

func TestRealBackendIsReadBehindAStandIn(t *testing.T) {
	t.Parallel()
	backend := lab.StartLlama(t, lab.Options{Args: []string{"--metrics"}})
	front := http.NewServeMux()
	front.HandleFunc("/running", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"running":[{"model":"chat","state":"ready","cmd":%q,"proxy":%q}]}`, "llama-server -m "+lab.Tiny.Path(t), backend.URL)
	})
	w := lab.NewUser(t).Watch(t, "--interval", "250ms", lab.Serve(t, front))
	counts(t, w, "chat", 0)
	counts(t, w, "chat", backend.Generate(t, lab.Request{Tokens: 300}).Wait(t))
}

// realSwap runs llama-swap on port 9292. Its config has the command of a llama-server for %s.
func realSwap(t *testing.T, config string) *lab.Process {
	program := os.Getenv("LLMTOP_LLAMA_SWAP")
	if program == "" {
		t.Skip("the lab cannot install llama-swap: set LLMTOP_LLAMA_SWAP to its path")
	}
	if !lab.Isolated(t) {
		return nil
	}
	file := filepath.Join(t.TempDir(), "config.yaml")
	command := fmt.Sprintf("%s -m %s -t 1 --port ${PORT} --metrics", lab.Llama9222.Path(t), lab.Tiny.Path(t))
	lab.Check(t, os.WriteFile(file, []byte(strings.ReplaceAll(config, "%s", command)), 0o600))
	return lab.Start(t, lab.Command{Args: []string{program, "-config", file, "-listen", "127.0.0.1:9292"}})
}

// Freeing a model of some size takes CPU time, which looks like work.
func TestRealLlamaSwapBackendFallsAsleep(t *testing.T) {
	swap := realSwap(t, "logToStdout: upstream\nmodels:\n  dozy: {cmd: '%s --sleep-idle-seconds 3 -m "+lab.Small.Path(t)+"'}\n")
	if swap == nil {
		return
	}
	client := &lab.Client{URL: "http://127.0.0.1:9292"}
	w := lab.NewUser(t).Watch(t)
	w.UntilState(t, monitor.Idle)
	for round := 1; round <= 2; round++ {
		client.Post(t, "/v1/completions", `{"model":"dozy","prompt":"a","max_tokens":5}`)
		counts(t, w, "dozy", 5*round)
		lab.Until(t, "it sleeps", func() bool { return strings.Count(swap.Log(), "server is entering sleeping state") >= round })
		w.Fresh(t)
		for range 3 {
			w.Next(t)
		}
		if woken := strings.Count(swap.Log(), "server is exiting sleeping state"); woken != round-1 {
			t.Fatalf("woken %d times by %d requests", woken, round-1)
		}
	}
}

func TestRealLlamaSwap(t *testing.T) {
	swap := realSwap(t, "models:\n  first: {cmd: '%s'}\n  second: {cmd: '%s', ttl: 8}\n")
	if swap == nil {
		return
	}
	client := &lab.Client{URL: "http://127.0.0.1:9292"}
	w := lab.NewUser(t).Watch(t)
	if e := w.UntilState(t, monitor.Idle); e.Model != nil || len(swap.Children()) > 0 {
		t.Fatal("watching loaded a model")
	}
	for i, model := range []string{"first", "second"} {
		status, _ := client.Post(t, "/v1/completions", fmt.Sprintf(`{"model":%q,"prompt":"a","max_tokens":%d}`, model, 200+i))
		if status != http.StatusOK {
			t.Fatalf("HTTP %d", status)
		}
		counts(t, w, model, 200+i)
	}
	w.UntilServer(t, "the watched model expires", func(e monitor.Server) bool { return e.Model == nil })
	for _, s := range w.Seen {
		if len(s.Servers) > 1 {
			t.Fatalf("%d rows at %s", len(s.Servers), s.Time)
		}
	}
	if loaded, unloaded := w.Events(monitor.ModelLoaded), w.Events(monitor.ModelUnloaded); len(loaded) != 2 || len(unloaded) != 2 {
		t.Errorf("%d loads and %d unloads, want 2 of each", len(loaded), len(unloaded))
	}
}
