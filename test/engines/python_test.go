// Package engines_test runs llmtop against vLLM, SGLang, llama-swap and plain OpenAI servers.
package engines_test

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

// Run under the name vllm, this binary is a stand-in that llmtop can find.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "vllm" {
		fmt.Println(http.ListenAndServe("127.0.0.1:"+os.Args[len(os.Args)-1], &standIn{engine: "vllm"}))
		os.Exit(1)
	}
	_ = flag.Set("test.parallel", "8") // these tests only wait
	os.Exit(m.Run())
}

// standIn is a server that needs a GPU. Each unit of work is one request: 100
// prompt tokens computed and 300 cached, a wait of 0.2 s, and 50 tokens generated.
type standIn struct {
	engine        string
	work, running atomic.Int64
	health        atomic.Int64
	// flowing has it do one more unit before each reading.
	flowing atomic.Bool
}

var pages = map[string]string{
	"vllm": `vllm:generation_tokens_total{engine="0",model_name="m"} %d.0
vllm:prompt_tokens_by_source_total{engine="0",model_name="m",source="local_compute"} %d.0
vllm:prompt_tokens_by_source_total{engine="0",model_name="m",source="local_cache_hit"} %d.0
vllm:time_to_first_token_seconds_count{engine="0",model_name="m"} %d.0
vllm:time_to_first_token_seconds_sum{engine="0",model_name="m"} %g
vllm:num_preemptions_total{engine="0",model_name="m"} %[4]d.0
vllm:num_requests_running{engine="0",model_name="m"} %[6]d.0
vllm:num_requests_waiting{engine="0",model_name="m"} 0.0
vllm:kv_cache_usage_perc{engine="0",model_name="m"} 0.4
`,
	"sglang": `sglang:realtime_tokens_total{mode="decode",model_name="m",tp_rank="0"} %d.0
sglang:realtime_tokens_total{mode="prefill_compute",model_name="m",tp_rank="0"} %d.0
sglang:realtime_tokens_total{mode="prefill_cache",model_name="m",tp_rank="0"} %d.0
sglang:time_to_first_token_seconds_count{model_name="m"} %d.0
sglang:time_to_first_token_seconds_sum{model_name="m"} %g
sglang:num_retracted_requests_total{model_name="m",tp_rank="0"} %[4]d.0
sglang:num_running_reqs{model_name="m",tp_rank="0"} %[6]d.0
sglang:num_queue_reqs{model_name="m",tp_rank="0"} 0.0
sglang:token_usage{model_name="m",tp_rank="0"} 0.4
`,
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch page := pages[s.engine]; {
	case r.URL.Path == "/v1/models":
		fmt.Fprintf(w, `{"object":"list","data":[{"id":"m","object":"model","owned_by":%q}]}`, s.engine)
	case r.URL.Path == "/metrics" && page != "":
		if s.flowing.Load() {
			s.work.Add(1)
		}
		n := s.work.Load()
		fmt.Fprintf(w, page, 50*n, 100*n, 300*n, n, 0.2*float64(n), s.running.Load())
	case r.URL.Path == "/health":
		s.health.Add(1)
	default:
		http.Error(w, `{"detail":"Not Found"}`, http.StatusNotFound)
	}
}

func is[T comparable](figure *T, want T) bool { return figure != nil && *figure == want }

func TestRowsShowWhatTheServerReports(t *testing.T) {
	t.Parallel()
	for engine := range pages {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			server := &standIn{engine: engine}
			server.work.Store(1000)
			w := lab.NewUser(t).Watch(t, "--interval", "250ms", lab.Serve(t, server))
			if e := w.UntilState(t, monitor.Idle); !is(e.Engine, engine) || !is(e.Model, "m") || !is(e.GeneratedTokens, 0) {
				t.Fatal("the first row is wrong")
			}
			server.running.Store(2)
			server.work.Add(4)
			e := w.UntilServer(t, "the work shows", func(e monitor.Server) bool { return is(e.GeneratedTokens, 200) })
			for what, holds := range map[string]bool{
				"decode speed":        e.DecodeTokS != nil && *e.DecodeTokS > 0,
				"prompt tokens":       is(e.PromptTokens, 400) && is(e.CacheShare, 0.75),
				"prompt speed":        is(e.PromptTokS, 500) && slices.Contains(e.Estimated, "prompt_tok_s"),
				"time to first token": is(e.TTFTMs, 200),
				"preemptions":         is(e.Preemptions, 4),
			} {
				if !holds {
					t.Errorf("wrong %s", what)
				}
			}
			// SGLang's gauges count only while its tokens move, as they go on showing the last batch.
			server.flowing.Store(true)
			w.UntilServer(t, "the gauges show", func(e monitor.Server) bool {
				return e.State == monitor.Busy && is(e.SlotsBusy, 2) && is(e.Queued, 0) && is(e.KVUsed, 0.4)
			})
			server.flowing.Store(false)
			if engine == "vllm" {
				server.running.Store(0)
			}
			w.UntilState(t, monitor.Idle)

			done := server.work.Swap(1) - 1000
			w.UntilEvent(t, monitor.Restart)
			w.UntilServer(t, "the count goes on", func(e monitor.Server) bool { return is(e.GeneratedTokens, 50*(done+1)) })
			if n := server.health.Load(); n > 0 {
				t.Errorf("/health was asked for %d times", n)
			}
		})
	}
}

func TestOtherServerIsUpWithItsModelAndMemory(t *testing.T) {
	t.Parallel()
	e := lab.NewUser(t).Watch(t, lab.Serve(t, &standIn{engine: "someone"})+"/v1").UntilServer(t, "its memory shows", func(e monitor.Server) bool {
		return e.State == monitor.Up && e.MemoryBytes != nil
	})
	if !is(e.Engine, "openai") || !is(e.Model, "m") || e.DecodeTokS != nil || e.GeneratedTokens != nil {
		t.Error("the row is wrong")
	}
}

func TestVLLMIsFoundByItsProcess(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	self, err := os.Executable()
	lab.Check(t, err)
	program, port := filepath.Join(t.TempDir(), "vllm"), strconv.Itoa(lab.FreePort(t))
	lab.Check(t, os.Symlink(self, program))
	server := lab.Start(t, lab.Command{Args: []string{program, "serve", "m", "--port", port}})
	w := lab.NewUser(t).Watch(t, "--interval", "250ms")
	e := w.UntilState(t, monitor.Idle)
	if !is(e.Engine, "vllm") || !is(e.URL, "http://127.0.0.1:"+port) || e.MemoryBytes == nil || len(w.Fresh(t).Servers) != 1 {
		t.Error("the row is wrong")
	}
	server.Signal(syscall.SIGKILL)
	w.UntilState(t, monitor.Down)
}
