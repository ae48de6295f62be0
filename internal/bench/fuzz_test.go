package bench

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/engines"
	"llmtop/internal/engines/llama"
	"llmtop/internal/engines/ollama"
	"llmtop/internal/engines/openai"
	"llmtop/internal/sample"
)

// Whatever a server streams, the record must be printable and fit for JSON.
func FuzzStream(f *testing.F) {
	f.Add(`data: {"choices":[{"delta":{"content":"a\u001b[2J"}}]}` + "\r\n\r\n" +
		`data: {"choices":[{"delta":{"content":"b"},"finish_reason":"stop"}],"usage":{"completion_tokens":3},"timings":{"prompt_n":9,"prompt_ms":1e-320}}`)
	f.Add(`data: {"content":"a","stop":false}` + "\n" + `data: {"stop":true,"tokens_evaluated":9,"tokens_predicted":2,"timings":{"predicted_ms":1e308}}`)
	f.Add(`{"response":"a"}` + "\n" + `{"done":true,"eval_count":9223372036854775807,"eval_duration":1e-300}`)
	f.Add(": ping\nerror: {\"message\":\"\\n\"}")
	var body atomic.Value
	source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, body.Load().(string))
	}))
	f.Cleanup(source.Close)
	target := targetAt(source.URL)
	f.Fuzz(func(t *testing.T, text string) {
		body.Store(text)
		for _, engine := range []engines.Generator{openai.Engine{}, llama.Engine{}, ollama.Engine{}} {
			s := &subject{server: &server{Sweep: &Sweep{}, target: target, driver: engine.Drive(target.Client)}}
			r, _ := s.send(t.Context(), engines.Request{Prompt: "a", MaxTokens: 2, Keep: 5})
			step := record.Step{WallMs: r.TotalMs, Requests: []record.Request{r, r}}
			step.Summary = summary.Of(step)
			if _, err := json.Marshal(step); err != nil || r.Error == nil && r.Finish == nil {
				t.Errorf("%v: %+v", err, r)
			}
			if r.Error != nil && *r.Error != sample.Clean(*r.Error) || strings.ContainsAny(r.Reply, "\x1b\n") {
				t.Errorf("unclean: %s", show(r))
			}
		}
	})
}
