package bench

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/internal/engines/llamaswap"
	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

func TestAGatewaysPatternTakesANameAsGiven(t *testing.T) {
	server := &scripted{models: `[{"id":"local/*"}]`, reply: stream.whole}
	target := serve(t, server)
	run := sweep(t, Plan{Models: []string{"local/small"}, GenTokens: 7, Repeat: 1}, target)
	if run.Status != record.Done || server.requests(7)[0].Model != "local/small" {
		t.Errorf("got %s", lab.JSON(run))
	}
	for models, want := range map[string]string{"": "lists only patterns", "paid/large": `no model "paid/large"`} {
		_, err := Check(t.Context(), Plan{Models: strings.Fields(models)}, []Target{target})
		if _, refused := errors.AsType[*UsageError](err); !refused || !strings.Contains(err.Error(), want) {
			t.Errorf("--model %q: %v", models, err)
		}
	}
}

func TestAServerThatImitatesOllamaIsAskedWhereItCounts(t *testing.T) {
	// Docker Model Runner is known by its version, and any other by its first reply.
	for version, wantGenerates := range map[string]int{"0.1.0": 0, "9.9.9": 1} {
		script, generates := &scripted{reply: stream.paced}, 0
		target := ollamaAt(t, "here/1", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/api/version":
				fmt.Fprintf(w, `{"version":%q}`, version)
			case "/api/tags", "/api/ps":
				fmt.Fprint(w, `{"models":[{"name":"m"}]}`)
			case "/api/generate":
				generates++
				fmt.Fprint(w, `{"response":"a","done":false}`+"\n"+`{"done":true}`)
			default:
				script.ServeHTTP(w, r)
			}
		}))
		run := sweep(t, Plan{GenTokens: 50, Repeat: 3}, target)
		if run.Steps[0].Summary.DecodeTokS.Mean == nil || generates != wantGenerates || noted(run.Limitations, "not_restored") {
			t.Errorf("%s, after %d of Ollama's requests: %s", version, generates, lab.JSON(run.Outline()))
		}
	}
}

func TestAProxyThatBuffersGivesNoFalseSpeed(t *testing.T) {
	script := &scripted{reply: stream.paced}
	run := sweep(t, Plan{GenTokens: 128, Repeat: 2}, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		held := httptest.NewRecorder()
		script.ServeHTTP(held, r)
		_, _ = held.Body.WriteTo(w)
	})))
	if step := run.Steps[0]; step.Summary.DecodeTokS.Mean != nil || step.Summary.PromptTokS.Mean != nil || *step.Summary.ThroughputTokS > 1000 || !noted(step.Notes, "bursts") {
		t.Errorf("got %s", lab.JSON(step))
	}
}

// swapper is a llama-swap with room for one model, which streams its text while it loads one.
type swapper struct {
	mu     sync.Mutex
	loaded string
	// stuck, if set, makes a load that is no chat hang.
	stuck bool
}

const swapTime = 150 * time.Millisecond

func (s *swapper) swap(model string) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed, s.loaded = s.loaded != model, model
	return changed
}

func (s *swapper) target(t *testing.T) Target {
	script := &scripted{models: `[{"id":"a"},{"id":"team/b"}]`, reply: func(w stream) {
		if s.swap(w.Model) {
			for i, text := range []string{"━━━━━\n", "llama-swap loading model: a\n", "Counting", ".", "\n", "Done! (0.15s)\n", "━━━━━\n", " \n"} {
				if i == 4 {
					time.Sleep(swapTime)
				}
				w.event(`{"choices":[{"delta":{"reasoning_content":%s}}]}`, lab.JSON(text))
			}
		}
		w.whole()
	}}
	mux := http.NewServeMux()
	mux.Handle("/", script)
	mux.HandleFunc("GET /running", func(w http.ResponseWriter, _ *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		fmt.Fprintf(w, `{"running":[{"model":%q,"state":%q}]}`, s.loaded, map[bool]string{true: "stopped", false: "ready"}[s.loaded == ""])
	})
	mux.HandleFunc("POST /api/models/unload/", func(http.ResponseWriter, *http.Request) { s.swap("") })
	mux.HandleFunc("GET /upstream/team/b/health", func(_ http.ResponseWriter, r *http.Request) {
		if s.stuck {
			<-r.Context().Done()
			return
		}
		s.swap("team/b")
	})
	target := serve(t, mux)
	target.Engine = llamaswap.Engine{}
	return target
}

func TestLlamaSwapsLoadingTextIsNoTokenAndItsModelIsPutBack(t *testing.T) {
	server := &swapper{loaded: "team/b"}
	run := sweep(t, Plan{Preset: "models", Models: []string{"a"}, GenTokens: 8, Repeat: 1}, server.target(t))
	cold := run.Steps[0].Requests[0]
	if least := float64(swapTime.Milliseconds()); *cold.TTFTMs < least || *cold.LoadMs < least || *cold.LoadMs > *cold.TTFTMs {
		t.Errorf("the cold request was %s", lab.JSON(cold))
	}
	if server.loaded != "team/b" || noted(run.Limitations, "not_restored") || noted(run.Limitations, "options_hidden") {
		t.Errorf("it holds %q: %s", server.loaded, lab.JSON(run.Limitations))
	}
}

func TestPuttingBackEndsAtTheTimeout(t *testing.T) {
	t.Parallel()
	server, restoring := &swapper{loaded: "team/b", stuck: true}, false
	plan := Plan{Models: []string{"a"}, GenTokens: 8, Repeat: 1, Timeout: 2 * time.Second}
	run, err := Run(t.Context(), plan, []Target{server.target(t)}, store.At(t.TempDir()), func(p Progress) { restoring = restoring || p.Restoring })
	if err != nil || !restoring || !strings.Contains(lab.JSON(run.Limitations), "not all put back within 2s") {
		t.Errorf("%v: %s", err, lab.JSON(run.Limitations))
	}
}

func TestOtherLoadLeavesOutTheServerAndLlmtop(t *testing.T) {
	snapshot := monitor.Snapshot{
		Hosts:   []monitor.Host{{Name: "far", CPUPercent: new(1.0)}, {Name: "here", CPUPercent: new(150 / float64(machineCores()))}},
		Servers: []monitor.Server{{Host: "here", CPUPercent: new(90.0)}},
	}
	if got := otherLoad(snapshot, 10); !lab.Within(*got, 50, 1e-9) {
		t.Errorf("got %g", *got)
	}
	snapshot.Servers[0].CPUPercent = nil
	if got := otherLoad(snapshot, 10); got != nil {
		t.Errorf("got %g beside a server that is out of sight", *got)
	}
}

func TestConversationsGrowOverOneStartAndFitTheContext(t *testing.T) {
	server := &scripted{models: `[{"id":"m","max_model_len":2048}]`, reply: stream.whole}
	run := sweep(t, Plan{Preset: "agent", GenTokens: 7, Turns: 3, Repeat: 2, Concurrency: []int64{2}}, serve(t, server))
	got, questions := server.requests(7), map[string]bool{}
	for _, a := range got {
		last := len(a.Messages) - 1
		questions[a.Messages[last].Content] = true
		repeatsReply := last == 1 || a.Messages[last-1].Content == strings.Repeat(" word", 7)
		if a.Messages[0] != got[0].Messages[0] || !repeatsReply || a.tokens() > 1100 {
			t.Errorf("asked %.200s", lab.JSON(a.Messages))
		}
	}
	if last := run.Steps[3]; len(questions) != 13 || last.Turn != 3 || last.Summary.Requests != 4 || last.Summary.PromptTokS.Mean != nil {
		t.Errorf("%d questions: %s", len(questions), lab.JSON(run.Outline()))
	}
}
