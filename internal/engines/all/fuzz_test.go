package all

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"unicode"

	"llmtop/internal/engines"
	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

func FuzzLaunch(f *testing.F) {
	for _, seed := range []string{
		"llama-server -m m.gguf --port 99999 -c 9 -ngl all --host /a.sock --sleep-idle-seconds 5", "ollama serve", "ollama runner --port 1",
		"python3 -W x -m vllm.entrypoints.openai.api_server --model=m", "vllm serve m", "python -m sglang.launch_server", "llama-swap -listen :9292",
		"llama-swap -listen :99999", "llama-swap -listen :-1",
	} {
		f.Add(seed, "OLLAMA_HOST='https://[::1]:70000/a/' LLAMA_ARG_PORT=-1")
	}
	f.Fuzz(func(t *testing.T, command, env string) {
		const secret = "s3cr3t-v4lue"
		args := append(strings.Split(command, " "), "--seed", "1", "--api-key", secret)
		for _, engine := range Engines() {
			l, ok := engine.Launch(args, strings.Fields(env))
			flags := strings.Join(l.Settings.Flags, " ")
			if ok && (l.Port < 0 || l.Port > 65535 || strings.ContainsAny(flags+l.Model, "\x1b\n") || strings.HasSuffix(flags, secret)) {
				t.Errorf("%s: %+v", engine.Name(), l)
			}
		}
	})
}

// Every route gives the one document, but for /metrics.
func FuzzWatch(f *testing.F) {
	f.Add(`{"models":[{"name":"m\u001b","size":9,"size_vram":3,"context_length":8,"details":{"quantization_level":"Q"}}],"version":"1\n"}`, "")
	f.Add(`{"model_path":"/m-Q8_0.gguf","total_slots":2,"build_info":"b9222-a","default_generation_settings":{"n_ctx":9},"endpoint_metrics":true}`, "llamacpp:requests_deferred 1\n")
	f.Add(`{"running":[{"model":"m\n","state":"starting","cmd":"llama-server 'a"}]}`, "")
	f.Add(`{"data":[{"id":"m\u202e","max_model_len":9,"owned_by":"vllm"}]}`,
		"vllm:generation_tokens_total{model_name=\"m\"} 5\nvllm:num_requests_running{model_name=\"m\"} 1\nvllm:kv_cache_usage_perc 0.5\nsglang:num_running_reqs{dp_rank=\"0\"} 2\n")
	var pages atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		page := pages.Load().([2]string)
		_, _ = io.WriteString(w, cmp.Or(map[string]string{"/metrics": page[1]}[r.URL.Path], page[0]))
	}))
	f.Cleanup(server.Close)
	// A document can name a backend's address, and none but the test's own server is to be asked.
	own := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}
	f.Fuzz(func(t *testing.T, document, metrics string) {
		pages.Store([2]string{document, metrics})
		for _, engine := range Engines() {
			w := engine.Watch(engines.NewClient(engines.Endpoint{URL: server.URL, Dial: own}))
			s, _ := w.Status(t.Context())
			var a sample.Activity
			if len(s.Models) > 0 && s.Models[0].Metered {
				a, _ = w.Activity(t.Context(), s.Models[0].Name)
			}
			shown := []string{s.Version, s.Problem}
			for _, m := range s.Models {
				shown = append(shown, m.Name, m.Quant)
			}
			if asJSON(s) == "" || asJSON(a) == "" || len(s.Models) > engines.MaxModels || min(maybe.Value(a.Running), maybe.Value(a.Queued)) < 0 ||
				strings.ContainsFunc(strings.Join(shown, ""), func(r rune) bool { return !unicode.IsGraphic(r) }) {
				t.Errorf("%s: %s\n%s", engine.Name(), asJSON(s), asJSON(a))
			}
		}
	})
}
