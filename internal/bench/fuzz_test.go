package bench

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/summary"
	"llmtop/internal/engines"
	"llmtop/internal/engines/llama"
	"llmtop/internal/engines/ollama"
	"llmtop/internal/engines/openai"
	"llmtop/internal/text"
	"llmtop/test/lab"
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
	f.Fuzz(func(t *testing.T, raw string) {
		body.Store(raw)
		for _, engine := range []engines.Generator{openai.Engine{}, llama.Engine{}, ollama.Engine{}} {
			on := &server{target: target, driver: engine.Drive(target.Client), timeout: DefaultTimeout}
			s := &subject{server: on, out: &Recorder{Progress: &Tracker{}}}
			got := s.send(t.Context(), engines.Request{Prompt: "a", MaxTokens: 2, Keep: 5})
			r := got.record
			r.Reply = startOf(got.text, 5)
			step := record.Step{WallMs: r.TotalMs, Requests: []record.Request{r, r}}
			step.Summary = summary.Of(step)
			if _, err := json.Marshal(step); err != nil || r.Error == nil && r.Finish == nil {
				t.Errorf("%v: %+v", err, r)
			}
			if r.Error != nil && *r.Error != text.Clean(*r.Error) || strings.ContainsAny(r.Reply, "\x1b\n") {
				t.Errorf("unclean: %s", lab.JSON(r))
			}
		}
	})
}

// Whatever a flag holds, it is refused as bad usage or gives a plan within the limits.
func FuzzFlags(f *testing.F) {
	for _, seed := range []string{"1,2k, 4", "ttft_p90=2s,decode_p50=20tok/s,throughput=1e3", "2.5/s", "1.5d", "NaN", "Inf", "t=1,,2", "ctx=\t"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		taken := func(err error) bool {
			if _, ok := errors.AsType[*UsageError](err); err != nil && (!ok || strings.Contains(err.Error(), "\x1b")) {
				t.Errorf("refused with %q", err)
			}
			return err == nil
		}
		if counts, err := ParseCounts(text); taken(err) && slices.ContainsFunc(counts, func(n int64) bool { return n < 1 }) {
			t.Errorf("counts %v", counts)
		}
		if d, err := ParseDuration(text); taken(err) && d <= 0 {
			t.Errorf("a time of %s", d)
		}
		if rate, err := ParseRate(text); taken(err) && taken(Plan{Load: Load{Rate: rate}}.Validate()) && !(rate > 0 && rate <= MaxRate) {
			t.Errorf("a rate of %g", rate)
		}
		objectives, err := parseObjectives(text)
		taken(err)
		for _, o := range objectives {
			if lab.JSON(o.Objective) == "" || o.Limit <= 0 || o.of(record.Summary{}) != nil {
				t.Errorf("objective %+v", o.Objective)
			}
		}
	})
}
