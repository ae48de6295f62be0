package all

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

func runningModel(state, command, address string) string {
	return fmt.Sprintf(`{"running":[{"model":"chat","state":%q,"cmd":%q,"proxy":%q,"ttl":300,"name":"","description":""}]}`, state, command, address)
}

func llamaBackend(t *testing.T) *fake {
	return serve(t, map[string]string{
		"/props":   `{"default_generation_settings":{"n_ctx":4096},"total_slots":2,"model_path":"/m/q-Q8_0.gguf","endpoint_slots":false,"endpoint_metrics":true}`,
		"/metrics": "llamacpp:requests_processing 1\n",
	})
}

const llamaCommand = "/app/llama-server --port 5800 \\\n  # --model /m/old.gguf\n  --model '/m/q-Q8_0.gguf' --api-key secret\n"

func TestLlamaSwapReadsItsBackendWithoutTheKey(t *testing.T) {
	backend := llamaBackend(t)
	front := serve(t, map[string]string{"/running": runningModel("starting", llamaCommand, backend.URL), "/api/version": `{"version":"250"}`})
	name, w := recognise(t, engines.Endpoint{URL: front.URL, Key: "front-key"})
	if name != "llama-swap" {
		t.Fatalf("recognised %q", name)
	}
	if m := onlyModel(t, w); m.Health != sample.Loading || m.Metered || len(backend.asked) > 0 {
		t.Errorf("while starting: %s after %v", asJSON(m), backend.asked)
	}
	front.set("/running", runningModel("ready", llamaCommand, backend.URL))
	s := status(t, w)
	if m := s.Models[0]; s.Version != "250" || !s.Several || m.Name != "chat" || m.File != "/m/q-Q8_0.gguf" || !m.Metered || *m.Slots != 2 || strings.Contains(asJSON(s), "secret") {
		t.Errorf("status %s", asJSON(s))
	}
	if got := asJSON(activity(t, w, "chat")); got != `{"running":1}` {
		t.Errorf("activity %s", got)
	}
	if len(backend.keys) > 0 || len(front.keys) == 0 || backend.count("/slots") > 0 {
		t.Errorf("the backend got keys %q and requests %v", backend.keys, backend.asked)
	}
	front.set("/running", runningModel("stopping", llamaCommand, backend.URL))
	if s := status(t, w); len(s.Models) > 0 {
		t.Errorf("once stopping: %s", asJSON(s))
	}
	if _, err := w.Activity(t.Context(), "chat"); err == nil {
		t.Error("an unloaded model still has activity")
	}
}

func TestLlamaSwapBackendsThatAreNotRead(t *testing.T) {
	for _, c := range []struct{ name, front, command, address, note string }{
		{"loopback of another machine", "http://gpu.invalid:8080", llamaCommand, "http://localhost:5800", "ssh://"},
		{"any address of another machine", "http://gpu.invalid:8080", llamaCommand, "http://0.0.0.0:5800", "ssh://"},
		{"no host on another machine", "http://gpu.invalid:8080", llamaCommand, "http://:5800", "not read"},
		{"a third host", "http://127.0.0.1:8080", llamaCommand, "http://other.invalid:5800", "name other.invalid:5800 as a target"},
		{"a socket", "http://127.0.0.1:8080", llamaCommand, "unix:///nowhere.sock", "not read"},
		{"an old release", "http://127.0.0.1:8080", "", "", "version 186"},
		{"one that sleeps", "http://127.0.0.1:8080", llamaCommand + " --sleep-idle-seconds 5", "http://localhost:5800", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			front := serve(t, map[string]string{"/running": runningModel("ready", c.command, c.address)})
			var mu sync.Mutex
			var dialled []string
			// Whatever is dialled, only the fake is reached.
			dial := func(ctx context.Context, network, address string) (net.Conn, error) {
				mu.Lock()
				defer mu.Unlock()
				dialled = append(dialled, "http://"+address)
				return new(net.Dialer).DialContext(ctx, network, front.Listener.Addr().String())
			}
			_, w := recognise(t, engines.Endpoint{URL: c.front, Dial: dial})
			if m := onlyModel(t, w); m.Metered || m.Health != sample.Ready || noted(m.Notes, c.note) != (c.note != "") {
				t.Errorf("model %s", asJSON(m))
			}
			if !slices.Equal(slices.Compact(dialled), []string{c.front}) {
				t.Errorf("dialled %v", dialled)
			}
		})
	}
}

func TestLlamaSwapThroughATunnelIgnoresAnotherServerAtTheAddress(t *testing.T) {
	other := llamaBackend(t)
	w := watch(t, serve(t, map[string]string{"/running": runningModel("ready", "llama-server -m /m/far.gguf", other.URL)}), "llama-swap")
	if m := onlyModel(t, w); m.Metered || !noted(m.Notes, "another server") {
		t.Errorf("model %s", asJSON(m))
	}
	asked := len(other.asked)
	if status(t, w); len(other.asked) != asked {
		t.Errorf("it was asked again: %v", other.asked)
	}
}

func TestLlamaSwapOutlivesAHungBackend(t *testing.T) {
	hung, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer hung.Close()
	w := watch(t, serve(t, map[string]string{"/running": runningModel("ready", llamaCommand, "http://"+hung.Addr().String())}), "llama-swap")
	if m := onlyModel(t, w); m.Name != "chat" || m.Metered {
		t.Errorf("model %s", asJSON(m))
	}
}

func TestLlamaSwapReadsVLLMInAContainer(t *testing.T) {
	backend := serve(t, map[string]string{"/v1/models": cards("vllm"), "/metrics": fixture(t, "vllm/testdata/v1-two-engines.txt")})
	w := watch(t, serve(t, map[string]string{"/running": runningModel("ready", "docker run vllm/vllm-openai --model "+qwen, backend.URL)}), "llama-swap")
	if m := onlyModel(t, w); m.Name != "chat" || !m.Metered || *activity(t, w, "chat").Generated != 4000 {
		t.Errorf("model %s", asJSON(m))
	}
}
