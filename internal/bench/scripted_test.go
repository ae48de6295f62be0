package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/internal/engines"
	"llmtop/internal/engines/openai"
	"llmtop/internal/sample"
)

// asked is a chat request as a scripted server got it.
type asked struct {
	Model       string
	Messages    []engines.Message
	MaxTokens   int64 `json:"max_tokens"`
	IgnoreEOS   bool  `json:"ignore_eos"`
	Temperature *float64
	Seed        int64
}

// tokens counts as a tokenizer would that adds a template and splits long words.
func (a asked) tokens() int64 {
	n := int64(7)
	for word := range strings.FieldsSeq(a.Messages[0].Content) {
		n += int64(len(word)+3) / 4
	}
	return n
}

// stream writes a reply as server-sent events.
type stream struct {
	http.ResponseWriter
	asked
	ctx context.Context
}

func (s stream) event(format string, args ...any) {
	fmt.Fprintf(s, "data: "+format+"\n\n", args...)
	s.ResponseWriter.(http.Flusher).Flush()
}

func (s stream) token() {
	s.event(`{"id":"chatcmpl-1","object":"chat.completion.chunk","created":1,"model":"m","choices":[{"index":0,"delta":{"content":" word"},"finish_reason":null}]}`)
}

func (s stream) end(generated int64) {
	s.event(`{"choices":[{"delta":{},"finish_reason":"length"}]}`)
	s.event(`{"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`, s.tokens(), generated)
	s.event("[DONE]")
}

// paced is a whole reply that a client can time.
func (s stream) paced() {
	for range s.MaxTokens {
		time.Sleep(time.Millisecond)
		s.token()
	}
	s.end(s.MaxTokens)
}

func (s stream) whole() {
	for range s.MaxTokens {
		s.token()
	}
	s.end(s.MaxTokens)
}

// scripted is an OpenAI-compatible server whose replies a test writes.
type scripted struct {
	// models is the JSON list of /v1/models.
	models string
	reply  func(stream)

	mu         sync.Mutex
	got        []asked
	open, most int
}

func (s *scripted) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var a asked
	switch {
	case r.URL.Path == "/v1/models":
		if s.models == "" {
			fmt.Fprint(w, `{"data":[{"id":"m"}]}`)
		} else {
			fmt.Fprintf(w, `{"data":%s}`, s.models)
		}
	case r.URL.Path != "/v1/chat/completions" || json.NewDecoder(r.Body).Decode(&a) != nil:
		http.NotFound(w, r)
	default:
		s.mu.Lock()
		s.got, s.open, s.most = append(s.got, a), s.open+1, max(s.most, s.open+1)
		s.mu.Unlock()
		s.reply(stream{w, a, r.Context()})
	}
}

// closing is called by a reply just before its end, which the client may see before the handler returns.
func (s *scripted) closing() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
}

// requests are those for replies of a given length, which tells a step's from the warm-up's.
func (s *scripted) requests(maxTokens int64) []asked {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.got), func(a asked) bool { return a.MaxTokens != maxTokens })
}

func targetAt(url string) Target {
	return Target{ID: "here/1", Engine: openai.Engine{}, Client: engines.NewClient(engines.Endpoint{URL: url, Key: "hunter2-key"})}
}

func serve(t *testing.T, handler http.Handler) Target {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return targetAt(server.URL)
}

func sweep(t testing.TB, plan Plan, targets ...Target) record.Run {
	t.Helper()
	run, err := Run(t.Context(), plan, targets, store.At(t.TempDir()), nil)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func noted(notes []sample.Note, code string) bool {
	return slices.ContainsFunc(notes, func(n sample.Note) bool { return string(n.Code) == code })
}
