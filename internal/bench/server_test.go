package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/engines/llamaswap"
	"llmtop/internal/engines/ollama"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
	"llmtop/test/lab"
)

// watched gives a target a monitor that is quick to tick.
func watched(target Target, snapshot func() monitor.Snapshot) Target {
	target.Watch = func(ctx context.Context) (monitor.Snapshot, <-chan monitor.Snapshot) {
		out := make(chan monitor.Snapshot)
		go func() {
			for ; ; time.Sleep(5 * time.Millisecond) {
				select {
				case out <- snapshot():
				case <-ctx.Done():
					return
				}
			}
		}()
		return snapshot(), out
	}
	return target
}

func TestKilledServerIsAwaitedForTheNextModel(t *testing.T) {
	var killed atomic.Bool
	var refusals atomic.Int64
	script := &scripted{models: `[{"id":"huge"},{"id":"small"}]`, reply: func(s stream) {
		if s.Model == "huge" {
			refusals.Store(3)
			killed.Store(true)
			panic(http.ErrAbortHandler)
		}
		s.whole()
	}}
	target := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refusals.Add(-1) >= 0 {
			panic(http.ErrAbortHandler)
		}
		script.ServeHTTP(w, r)
	}))
	run := sweep(t, Plan{Models: []string{"huge", "small"}, Repeat: 1}, watched(target, func() (s monitor.Snapshot) {
		if killed.Swap(false) {
			s.Events = []monitor.Event{{Time: time.Now(), Kind: monitor.OOMKill, ServerID: &target.ID, PostMortem: &monitor.PostMortem{Victim: "runner"}}}
		}
		return s
	}))
	if run.Status != record.Failed || len(run.Events) != 1 || run.Events[0].PostMortem.Victim != "runner" || !strings.Contains(*run.Error, "out of memory") ||
		len(run.Steps) != 2 || run.Steps[0].Summary.Failed != 1 || run.Steps[1].Model != "small" || run.Steps[1].Summary.Cut != 1 {
		t.Errorf("got %s", lab.JSON(run))
	}
}

func TestStepHoldsWhatTheMonitorSaw(t *testing.T) {
	for busy, foreign := range map[int64]bool{2: false, 3: true} {
		var rounds atomic.Int64
		target := serve(t, &scripted{reply: func(s stream) {
			s.token()
			for from := rounds.Load(); rounds.Load() < from+5; {
				time.Sleep(time.Millisecond)
			}
			s.paced()
		}})
		target = watched(target, func() monitor.Snapshot {
			return monitor.Snapshot{Servers: []monitor.Server{
				{ID: "here/2", Model: new("m"), MemoryBytes: new(int64(999))},
				{ID: target.ID, Model: new("m"), State: monitor.Busy, SlotsBusy: &busy, MemoryBytes: new(50 + rounds.Add(1)%2), CeilingTokS: new(1e4)},
			}}
		})
		plan := Plan{Concurrency: []int64{2}, GenTokens: 32, Repeat: 1}
		if questions, err := Check(t.Context(), plan, []Target{target}); err != nil || !noted(questions, "other_traffic") {
			t.Errorf("before a busy server is swept: %v, %v", questions, err)
		}
		step := sweep(t, plan, target).Steps[0]
		if noted(step.Notes, "other_traffic") != foreign || *step.Summary.PeakMemoryBytes != 51 || *step.Summary.CeilingUsed != *step.Summary.DecodeTokS.Mean/1e4 {
			t.Errorf("with %d slots busy: notes %s, summary %s", busy, lab.JSON(step.Notes), lab.JSON(step.Summary))
		}
	}
}

// oneAtATime is an Ollama with room for one model. The one called "held" only embeds.
type oneAtATime struct {
	mu      sync.Mutex
	loaded  string
	context int
	// asked has the path and the model of each POST.
	asked []string
}

func (o *oneAtATime) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var body struct {
		Model     string
		KeepAlive *float64 `json:"keep_alive"`
		Truncate  *bool
		Options   struct {
			Context int `json:"num_ctx"`
		}
	}
	_ = json.NewDecoder(r.Body).Decode(&body)
	o.asked = append(o.asked, r.URL.Path+" "+body.Model)
	switch embeds := body.Model == "held"; {
	case r.URL.Path == "/api/tags":
		fmt.Fprint(w, `{"models":[{"name":"held"},{"name":"cloud","remote_host":"https://example.invalid"},{"name":"chat:latest"}]}`)
	case r.URL.Path == "/api/show":
		fmt.Fprintf(w, `{"capabilities":[%q]}`, map[bool]string{true: "embedding", false: "completion"}[embeds])
	case r.URL.Path == "/api/ps" && o.loaded != "":
		fmt.Fprintf(w, `{"models":[{"name":%q,"context_length":%d,"expires_at":"2300-01-01T00:00:00Z"}]}`, o.loaded, o.context)
	case r.Method == http.MethodGet:
		fmt.Fprint(w, `{}`)
	case *body.KeepAlive == 0:
		o.loaded = ""
		fmt.Fprint(w, `{}`)
	case embeds != (r.URL.Path == "/api/embed"), body.Truncate == nil || *body.Truncate:
		w.WriteHeader(http.StatusBadRequest)
	default:
		o.loaded, o.context = body.Model, max(body.Options.Context, 4096)
		fmt.Fprint(w, `{"response":"","thinking":"hm","done":false}`+"\n"+`{"done":true,"eval_count":2,"prompt_eval_count":128,"prompt_eval_duration":0,"load_duration":5000000}`)
	}
}

func TestOllamaIsAskedBeforeAnEvictionAndPutBack(t *testing.T) {
	server := &oneAtATime{loaded: "held", context: 9000}
	target := serve(t, server)
	target.Engine = ollama.Engine{}
	for _, plan := range []Plan{{Preset: "models"}, {Models: []string{"chat"}, Repeat: 1}} {
		questions, err := Check(t.Context(), plan, []Target{target})
		if err != nil || len(questions) != 2 || !noted(questions, "options_hidden") || !strings.Contains(questions[0].Message, "held") || server.loaded != "held" {
			t.Errorf("asked %v, %v", questions, err)
		}
		run := sweep(t, plan, target)
		r := run.Steps[0].Requests[0]
		if len(run.Setups) != 1 || run.Status != record.Done || *r.LoadMs != 5 || r.TTFTMs == nil || r.PromptTokS != nil || !noted(run.Limitations, "options_hidden") {
			t.Errorf("got %s", lab.JSON(run))
		}
		if server.loaded != "held" || server.context != 9000 || strings.Contains(strings.Join(server.asked, " "), "cloud") {
			t.Errorf("left %s with a context of %d, after %v", server.loaded, server.context, server.asked)
		}
	}
}

func ollamaAt(t *testing.T, id string, handler http.Handler) Target {
	target := serve(t, handler)
	target.ID, target.Engine = id, ollama.Engine{}
	return target
}

func TestAModelLoadedWhileAnotherServerIsSweptIsPutBack(t *testing.T) {
	second := &oneAtATime{}
	first := ollamaAt(t, "here/1", &oneAtATime{})
	first.Mark = func(running bool) {
		second.mu.Lock()
		defer second.mu.Unlock()
		if running {
			second.loaded, second.context = "held", 9000
		}
	}
	sweep(t, Plan{Models: []string{"chat"}, Repeat: 1}, first, ollamaAt(t, "here/2", second))
	if second.loaded != "held" || second.context != 9000 {
		t.Errorf("left %q with a context of %d", second.loaded, second.context)
	}
}

func TestContextsAreVariedOnlyWhereTheModelIs(t *testing.T) {
	empty := ollamaAt(t, "here/1", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{}`) }))
	holder := ollamaAt(t, "here/2", &oneAtATime{loaded: "chat:latest", context: 4096})
	plan := Plan{Models: []string{"chat"}, Repeat: 1, Context: 4096, Contexts: []int64{4096, 8192}}
	if questions, err := Check(t.Context(), plan, []Target{holder}); err != nil || !noted(questions, "eviction") {
		t.Errorf("before a reload at 8192: %v, %v", questions, err)
	}
	if run := sweep(t, plan, empty, holder); len(run.Setups) != 2 || run.Status != record.Done {
		t.Errorf("got %s", lab.JSON(run.Outline()))
	}
}

func TestAModelNamedByItsPathIsSavedWithoutTheHomeFolder(t *testing.T) {
	const path = "/home/someone/models/q"
	script := &scripted{models: `[{"id":"` + path + `"}]`, reply: stream.paced}
	target := serve(t, script)
	event := monitor.Event{Kind: monitor.Slow, ServerID: &target.ID, Model: new(path), Message: "vllm runs " + path + " slowly"}
	run := sweep(t, Plan{GenTokens: 32, Repeat: 1}, watched(target, func() monitor.Snapshot {
		return monitor.Snapshot{Servers: []monitor.Server{{ID: target.ID, Model: new(path), SlotsTotal: new(int64(3))}}, Events: []monitor.Event{event}}
	}))
	if strings.Contains(lab.JSON(run), "someone") || run.Steps[0].Model != "~/models/q" || *run.Setups[0].Slots != 3 || script.requests(32)[0].Model != path || *event.Model != path {
		t.Errorf("got %s", lab.JSON(run))
	}
	run.Steps[0].Summary.DecodeTokS.P50 = new(5.0)
	if live := (record.Subject{ServerID: target.ID, Model: path}); len(summary.Baseline([]summary.Speeds{summary.SpeedsOf(run)}, live).Points) != 1 {
		t.Error("the run is no baseline for the running model")
	}
}

func TestLlamaSwapIsAskedBeforeAnEviction(t *testing.T) {
	script := &scripted{models: `[{"id":"a"},{"id":"b"}]`}
	target := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/running" {
			fmt.Fprint(w, `{"running":[{"model":"b","state":"ready"},{"model":"a","state":"stopping"}]}`)
		} else {
			script.ServeHTTP(w, r)
		}
	}))
	target.Engine = llamaswap.Engine{}
	for models, want := range map[string]string{"": "", "b": "", "a": "Loading a may evict b, which is put back afterwards."} {
		questions, err := Check(t.Context(), Plan{Models: strings.Fields(models)}, []Target{target})
		if err != nil || append(questions, sample.Note{})[0].Message != want || len(script.got) > 0 {
			t.Errorf("--model %q: %v, %v", models, questions, err)
		}
	}
}
