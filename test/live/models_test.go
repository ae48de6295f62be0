package live

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/test/lab"
)

// untilRows waits for so many ended requests, and returns their generated tokens by model.
func untilRows(t *testing.T, w *lab.Watch, want int) map[string]int {
	t.Helper()
	w.Until(t, fmt.Sprint(want, " rows"), func(monitor.Snapshot) bool { return len(run{watch: w}.ended()) >= want })
	w.Next(t)
	rows := run{watch: w}.ended()
	if len(rows) != want {
		t.Errorf("%d rows for %d requests", len(rows), want)
	}
	tokens := map[string]int{}
	for _, r := range rows {
		tokens[strings.TrimSuffix(value(r.Model), ":latest")] += int(value(r.GenTokens))
	}
	return tokens
}

// askBoth sends short requests to two models at once, and returns what each one's callers received.
func askBoth(t *testing.T, server *lab.Server, turns int) map[string]int {
	t.Helper()
	received := map[string]int{}
	for turn := range turns {
		first := server.Generate(t, lab.Request{Model: "first", Tokens: 20 + turn, Prompt: lab.Prompt(8, uint64(turn))})
		second := server.Generate(t, lab.Request{Model: "second", Tokens: 47 - 2*turn, Prompt: lab.Prompt(9, uint64(turn))})
		received["first"] += first.Wait(t)
		received["second"] += second.Wait(t)
	}
	return received
}

// Ollama's runners write to one log, and their lines do not say whose they are. Only their task ids
// tell them apart, so one model gets a long reply first.
func TestTwoOllamaModelsAtWorkKeepTheirOwnRequests(t *testing.T) {
	t.Parallel()
	server := lab.StartOllama(t, lab.Options{Release: lab.Ollama40})
	server.Create(t, "first", lab.Tiny)
	server.Create(t, "second", lab.Model{Width: 256, Layers: 3})
	w := lab.NewUser(t).Watch(t, server.URL)
	w.Next(t)
	lead := server.Generate(t, lab.Request{Model: "second", Tokens: 150}).Wait(t)
	untilRows(t, w, 1)
	received := askBoth(t, server, 10)
	received["second"] += lead
	if got := untilRows(t, w, 21); !maps.Equal(got, received) {
		t.Errorf("the rows have %v tokens, the clients received %v", got, received)
	}
}

func TestTwoModelsOfARouterKeepTheirOwnRequests(t *testing.T) {
	eachInParallel(t, recentLlama, func(t *testing.T, r lab.Release) {
		dir := t.TempDir()
		for _, name := range []string{"first.gguf", "second.gguf"} {
			lab.Check(t, os.Symlink(lab.Tiny.Path(t), filepath.Join(dir, name)))
		}
		server := lab.StartLlama(t, lab.Options{Release: r, NoModel: true, Args: []string{"--models-dir", dir, "-c", "2048"}})
		w := lab.NewUser(t).Watch(t, server.URL)
		w.Next(t)
		received := askBoth(t, server, 10)
		if got := untilRows(t, w, 20); !maps.Equal(got, received) {
			t.Errorf("the rows have %v tokens, the clients received %v", got, received)
		}
	})
}

// With a keep-alive of zero, a model can come and go between two looks at Ollama's list.
func TestModelThatIsUnloadedAtOnceKeepsItsRequests(t *testing.T) {
	t.Parallel()
	server := lab.StartOllama(t, lab.Options{Release: lab.Ollama40})
	server.Create(t, "brief", lab.Tiny)
	w := lab.NewUser(t).Watch(t, server.URL)
	w.Next(t)
	for range 3 {
		const body = `{"model":"brief","prompt":"aa bb","raw":true,"stream":false,"keep_alive":0,"options":{"num_predict":25}}`
		if status, reply := server.Post(t, "/api/generate", body); status != http.StatusOK {
			t.Fatal(reply)
		}
		lab.Until(t, "the runner to end", func() bool { return len(server.Children()) == 0 })
	}
	untilRows(t, w, 3)
	// Ollama can end a runner before that has logged its count.
	for _, r := range (run{watch: w}).ended() {
		miscounted := r.GenTokens != nil && *r.GenTokens != 25 && !slices.Contains(r.Estimated, monitor.FigureGenTokens)
		if value(r.Model) != "brief:latest" || r.State != requests.Done || miscounted {
			t.Errorf("got %s", lab.JSON(r))
		}
	}
}
