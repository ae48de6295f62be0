package sweeps

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"llmtop/test/lab"
)

// proxyTo passes requests on to a real server, and streams its replies.
func proxyTo(t *testing.T, s *lab.Server) http.Handler {
	address, err := url.Parse(s.URL)
	lab.Check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(address)
	proxy.Transport = &http.Transport{DisableKeepAlives: true} // new builds close a connection after a stream, unannounced
	return proxy
}

// gateway lists the given model, and passes on chats alone.
func gateway(model string, chat http.Handler) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"object":"list","data":[{"id":%q,"object":"model"}]}`, model)
	})
	mux.Handle("POST /v1/chat/completions", chat)
	return mux
}

// buffered holds each reply back until it is whole, and lets edit change it.
func buffered(next http.Handler, edit func(string) string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		held := httptest.NewRecorder()
		next.ServeHTTP(held, r)
		w.Header().Set("Content-Type", held.Header().Get("Content-Type"))
		w.WriteHeader(held.Code)
		fmt.Fprint(w, edit(held.Body.String()))
	}
}

func TestAServerIsMeasuredThroughWhatStandsBeforeIt(t *testing.T) {
	t.Parallel()
	upstream := proxyTo(t, lab.StartLlama(t, lab.Options{Release: lab.NewestLlama, Args: []string{"-c", "2048"}}))
	const sizes = "--prompt-tokens 64 --gen-tokens 64 --repeat 2"

	t.Run("a proxy that buffers", func(t *testing.T) {
		unchanged := func(reply string) string { return reply }
		step := bench(t, lab.NewUser(t), lab.Serve(t, buffered(upstream, unchanged)), sizes).Steps[0]
		for _, r := range step.Requests {
			// A client that is held up while it reads can by chance come to the server's speed, but never far above it.
			if *r.DecodeTokS > 1.1**r.Server.DecodeTokS {
				t.Errorf("got %s", lab.JSON(r))
			}
		}
	})
	t.Run("a gateway that buffers, drops timings and lists a pattern", func(t *testing.T) {
		timings := regexp.MustCompile(`,"timings":\{[^}]*\}`)
		untimed := buffered(upstream, func(reply string) string { return timings.ReplaceAllString(reply, "") })
		run := bench(t, lab.NewUser(t), lab.Serve(t, gateway("local/*", untimed)), sizes+" --model local/small")
		step := run.Steps[0]
		if step.Model != "local/small" || *step.Summary.GenTokens != 128 || step.Summary.DecodeTokS.Mean != nil || !noted(step.Notes, "bursts") {
			t.Errorf("got %s", lab.JSON(step))
		}
	})
	t.Run("Docker Model Runner's bare port", func(t *testing.T) {
		mux := gateway("ai/small", upstream)
		for route, reply := range map[string]string{
			"/api/version": `{"version":"0.1.0"}`, "/api/tags": `{"models":[{"name":"ai/small"}]}`, "/api/ps": `{"models":[{"name":"ai/small"}]}`,
		} {
			mux.HandleFunc(route, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, reply) })
		}
		run := bench(t, lab.NewUser(t), lab.Serve(t, mux), sizes)
		if sum := run.Steps[0].Summary; *sum.GenTokens != 128 || sum.DecodeTokS.Mean == nil {
			t.Errorf("got %s", lab.JSON(run))
		}
	})
}

func TestASecondCtrlCEndsPuttingBack(t *testing.T) {
	t.Parallel()
	// This llama-swap evicts b for a, and then never answers.
	var swapped, puttingBack atomic.Bool
	hang := func(began *atomic.Bool) http.HandlerFunc {
		return func(_ http.ResponseWriter, r *http.Request) {
			began.Store(true)
			select {
			case <-r.Context().Done():
			case <-t.Context().Done():
			}
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data":[{"id":"a","owned_by":"llama-swap"},{"id":"b","owned_by":"llama-swap"}]}`)
	})
	mux.HandleFunc("GET /running", func(w http.ResponseWriter, _ *http.Request) {
		if swapped.Load() {
			fmt.Fprint(w, `{"running":[]}`)
			return
		}
		fmt.Fprint(w, `{"running":[{"model":"b","state":"ready"}]}`)
	})
	mux.Handle("POST /v1/chat/completions", hang(&swapped))
	mux.HandleFunc("GET /upstream/b/health", func(w http.ResponseWriter, r *http.Request) {
		if swapped.Load() {
			hang(&puttingBack)(w, r)
		}
	})
	running := lab.NewUser(t).Start(t, arguments(lab.Serve(t, mux), "--model a --timeout 1h")...)
	lab.Until(t, "the first request", swapped.Load)
	lab.Check(t, syscall.Kill(running.PID, syscall.SIGINT))
	lab.Until(t, "the word on a second Ctrl-C", func() bool {
		return puttingBack.Load() && strings.Contains(running.Stderr(), "A second Ctrl-C quits at once")
	})
	result := running.Stop(t, syscall.SIGINT)
	if result.Code == 0 || !strings.Contains(result.Stderr, "may evict b") {
		t.Errorf("%+v", result)
	}
}
