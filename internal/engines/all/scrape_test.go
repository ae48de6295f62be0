package all

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

// Every fixture tells of the same work, in its own version's words.
func TestEachVersionGivesTheSameFigures(t *testing.T) {
	const (
		gauges = `"running":3,"queued":1,`
		prompt = `"prompt":3000,"prompt_cached":6000,`
		rest   = `"kv_used":0.25,"preemptions":2,"first_tokens":20,"first_token_seconds":5`
	)
	for _, c := range []struct{ engine, file, want, note string }{
		{"vllm", "v0.txt", `{"generated":4000,` + gauges + `"prompt":9000,` + rest + `}`, "counts cached prompt tokens"},
		{"vllm", "v1-both-names.txt", `{"generated":4000,` + gauges + prompt + rest + `}`, ""},
		{"vllm", "v1-two-engines.txt", `{"generated":4000,` + gauges + prompt + `"drafted":900,"draft_accepted":450,` + rest + `}`, ""},
		{"sglang", "ranks.txt", `{"generated":4000,` + gauges + prompt + rest + `}`, ""},
		{"sglang", "no-realtime.txt", `{"finished":{"value":3500},` + gauges + prompt + `"kv_used":0.25,"first_tokens":20,"first_token_seconds":5}`, "when a request ends"},
	} {
		for _, separator := range []string{":", "_"} {
			t.Run(c.engine+separator+c.file, func(t *testing.T) {
				page := strings.ReplaceAll(fixture(t, c.engine+"/testdata/"+c.file), c.engine+":", c.engine+separator)
				w := watch(t, serve(t, map[string]string{"/v1/models": cards(c.engine), "/metrics": page}), c.engine)
				if got, want := asJSON(onlyModel(t, w)), `{"name":"Qwen/Qwen3-8B","health":"ready","context":40960,"metered":true}`; got != want {
					t.Errorf("model %s, want %s", got, want)
				}
				a := activity(t, w, "")
				if noted(a.Notes, c.note) != (c.note != "") {
					t.Errorf("notes %v, want %q", a.Notes, c.note)
				}
				if got := asJSON(a.Timings.FirstToken); got != `{"bounds":[0.1],"counts":[10,10],"sum":5}` {
					t.Errorf("first tokens %s", got)
				}
				a.Notes, a.Timings = nil, nil
				if asJSON(a) != c.want {
					t.Errorf("\n got %s\nwant %s", asJSON(a), c.want)
				}
			})
		}
	}
}

func TestRecognisingAsksForNothingThatDisturbs(t *testing.T) {
	for _, models := range []string{"", "401", cards("vllm"), cards("sglang"), cards("llamacpp")} {
		f := serve(t, map[string]string{"/v1/models": models})
		for _, engine := range Engines() {
			_, _ = engine.Recognise(t.Context(), engines.NewClient(engines.Endpoint{URL: f.URL}))
		}
		for _, path := range f.asked {
			if !slices.Contains([]string{"/props", "/api/ps", "/running", "/v1/models", "/version"}, path) {
				t.Errorf("asked for %s", path)
			}
		}
	}
}

func TestSGLangWithoutMetricsIsUpAndLeftAlone(t *testing.T) {
	f := serve(t, map[string]string{"/v1/models": cards("sglang"), "/get_server_info": `{"api_key":"secret","version":"0.4.6"}`})
	w := watch(t, f, "sglang")
	for range 5 {
		s := status(t, w)
		if m := s.Models[0]; s.Version != "0.4.6" || m.Metered || !noted(m.Notes, "--enable-metrics") || strings.Contains(asJSON(s), "secret") {
			t.Fatalf("status %s", asJSON(s))
		}
	}
	if f.count("/health")+f.count("/health_generate") != 0 || f.count("/metrics") != 1 || f.count("/get_server_info") != 1 {
		t.Errorf("asked for %v", f.asked)
	}
}

func TestVLLMWithAKeyIsWatchedWithoutIt(t *testing.T) {
	f := serve(t, map[string]string{"/v1/models": "401", "/version": `{"version":"0.10.2"}`, "/metrics": fixture(t, "vllm/testdata/v0.txt")})
	w := watch(t, f, "vllm")
	s := status(t, w)
	if m := s.Models[0]; s.Version != "0.10.2" || m.Name != qwen || !m.Metered || !noted(m.Notes, "LLMTOP_API_KEY") {
		t.Errorf("status %s", asJSON(s))
	}
	f.set("/metrics", "401")
	if _, err := w.Activity(t.Context(), ""); !engines.Denied(err) {
		t.Errorf("with /metrics closed too, Activity: %v", err)
	}
	if _, err := w.Status(t.Context()); !engines.Denied(err) {
		t.Errorf("with /metrics closed too, Status: %v", err)
	}
}

func TestVLLMSleepsAndWakes(t *testing.T) {
	awake := fixture(t, "vllm/testdata/v1-two-engines.txt")
	f := serve(t, map[string]string{"/v1/models": cards("vllm"), "/metrics": awake})
	w := watch(t, f, "vllm")
	status(t, w)
	f.set("/metrics", strings.ReplaceAll(awake, `"awake"} 1.0`, `"awake"} 0.0`))
	if activity(t, w, ""); onlyModel(t, w).Health != sample.Sleeping {
		t.Error("it is not shown as sleeping")
	}
	if f.set("/metrics", awake); onlyModel(t, w).Health != sample.Ready {
		t.Error("it is not shown as awake again")
	}
}

func TestAliasesAndAdaptersShareARowAndModelsDoNot(t *testing.T) {
	w := watch(t, serve(t, map[string]string{
		"/v1/models": `{"data":[{"id":"a","owned_by":"vllm","root":"/m/a"},{"id":"alias","root":"/m/a"},{"id":"lora","root":"/m/l","parent":"a"},{"id":"b","root":"/m/b"}]}`,
		"/metrics":   "vllm:generation_tokens_total{model_name=\"a\"} 10\nvllm:generation_tokens_total{model_name=\"b\"} 7\n",
	}), "vllm")
	if s := status(t, w); !slices.Equal(names(s), []string{"a", "b"}) || !s.Several {
		t.Errorf("status %s", asJSON(s))
	}
	if got := asJSON(activity(t, w, "b")); got != `{"generated":7}` {
		t.Errorf("b's activity is %s", got)
	}
}

func TestAbsurdPagesGiveNoFigures(t *testing.T) {
	f := serve(t, map[string]string{"/v1/models": cards("vllm"), "/metrics": "vllm:generation_tokens_total 1e308\nvllm:num_requests_running -1\nvllm:kv_cache_usage_perc NaN\n"})
	w := watch(t, f, "vllm")
	if got := asJSON(activity(t, w, "")); got != "{}" {
		t.Errorf("activity %s", got)
	}
	f.set("/metrics", strings.Repeat("vllm:generation_tokens_total 1\n", 100_000))
	if _, err := w.Activity(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "too many series") {
		t.Errorf("error %v", err)
	}
}

func TestOtherServersShowTheirModels(t *testing.T) {
	var many []string
	for i := range 300 {
		many = append(many, fmt.Sprintf(`{"id":"m%d\u001b[2J","owned_by":"openai"}`, i))
	}
	s := status(t, watch(t, serve(t, map[string]string{"/v1/models": `{"data":[` + strings.Join(many, ",") + `]}`}), "openai"))
	if m := s.Models[0]; len(s.Models) != 16 || m.Name != "m0" || m.Metered || !noted(m.Notes, "of its 300 models") {
		t.Errorf("%d models, the first %s", len(s.Models), asJSON(m))
	}
	for _, page := range []string{"", `{"status":"ok"}`, "<html></html>"} {
		if name, _ := recognise(t, engines.Endpoint{URL: serve(t, map[string]string{"/v1/models": page}).URL}); name != "" {
			t.Errorf("took a server that answers %q for %s", page, name)
		}
	}
}

// LM Studio answers every unknown path with a 200.
func TestLMStudioShowsOnlyWhatIsLoaded(t *testing.T) {
	const unknown = `{"error":"Unexpected endpoint or method."}`
	f := serve(t, map[string]string{
		"/props": unknown, "/api/ps": unknown, "/running": unknown,
		"/v1/models":     `{"data":[{"id":"a","owned_by":"organization_owner"},{"id":"b","owned_by":"organization_owner"}]}`,
		"/api/v0/models": `{"data":[{"id":"a","state":"not-loaded"},{"id":"b","state":"loaded","quantization":"Q4_K_M"}]}`,
	})
	w := watch(t, f, "openai")
	if m := onlyModel(t, w); m.Name != "b" || m.Quant != "Q4_K_M" {
		t.Errorf("model %s", asJSON(m))
	}
	if f.set("/api/v0/models", unknown); len(status(t, w).Models) != 2 {
		t.Error("a version without its own API shows no models")
	}
}

func TestLlamaCppPythonIsNotAskedForItsModelsAgain(t *testing.T) {
	f := serve(t, map[string]string{"/v1/models": cards("me")})
	w := watch(t, f, "openai")
	status(t, w)
	before := f.count("/v1/models")
	if m := onlyModel(t, w); m.Name != qwen || f.count("/v1/models") != before {
		t.Errorf("model %q after %v", m.Name, f.asked)
	}
	f.Close()
	if _, err := w.Status(t.Context()); err == nil {
		t.Error("it is still up once closed")
	}
}
