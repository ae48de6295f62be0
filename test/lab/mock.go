package lab

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// MockRate is the tokens that a MockLlama makes each second.
const MockRate = 400

// MockLlama answers as a llama-server that generates one endless reply. It is for
// faults, and for more servers than a machine can run.
func MockLlama(model string) http.Handler {
	started := time.Now()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tokens := int(time.Since(started).Seconds()*MockRate) + 1
		w.Header().Set("Content-Type", "application/json")
		switch r.URL.Path {
		case "/health":
			fmt.Fprint(w, `{"status":"ok"}`)
		case "/props":
			fmt.Fprintf(w, `{"default_generation_settings":{"n_ctx":1048576},"total_slots":1,"model_alias":%q,`+
				`"endpoint_slots":true,"endpoint_metrics":true}`, model)
		case "/v1/models":
			fmt.Fprintf(w, `{"object":"list","data":[{"id":%q,"owned_by":"llamacpp"}]}`, model)
		case "/slots":
			fmt.Fprintf(w, `[{"id":0,"id_task":1,"n_ctx":1048576,"is_processing":true,`+
				`"next_token":[{"has_next_token":true,"n_decoded":%d}]}]`, tokens)
		case "/metrics":
			w.Header().Set("Content-Type", "text/plain; version=0.0.4")
			fmt.Fprint(w, "llamacpp:tokens_predicted_total 0\nllamacpp:prompt_tokens_total 8\nllamacpp:prompt_seconds_total 0.1\n"+
				"llamacpp:requests_processing 1\nllamacpp:requests_deferred 0\n")
		default:
			http.NotFound(w, r)
		}
	})
}

// Serve serves a handler on loopback until the test ends, and returns its URL.
func Serve(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// Hang takes a request and never answers it.
var Hang = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
