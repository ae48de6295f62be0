package all

import (
	"math"
	"strings"
	"testing"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

func TestLogKinds(t *testing.T) {
	const own = `time=2026-12-25T12:17:28.965Z level=ERROR source=server.go:316 `
	for line, want := range map[string]engines.LogKind{
		"ggml_backend_cuda_buffer_type_alloc_buffer: allocating 9216.00 MiB on device 0: cudaMalloc failed: out of memory": engines.LogGPUFull,
		"0.02.101.007 E llama_model_load: error loading model: unable to allocate CUDA0 buffer":                            engines.LogGPUFull,
		"\x1b[31m0.02.101.007 E CUDA error: out of memory\x1b[0m":                                                          engines.LogGPUFull,
		"[41873] ROCm error: out of memory":                                                                                engines.LogGPUFull,
		"ggml_vulkan: vk::Device::allocateMemory: ErrorOutOfDeviceMemory":                                                  engines.LogGPUFull,
		"error: Insufficient Memory (00000008:kIOGPUCommandBufferCallbackErrorOutOfMemory)":                                engines.LogGPUFull,
		own + `msg="llama runner terminated" error="cudaMalloc failed: out of memory"`:                                     engines.LogGPUFull,
		"(EngineCore_0 pid=91) ERROR 12-25 12:00:01 [core.py:700] torch.OutOfMemoryError: CUDA out of memory. Tried 2 GiB": engines.LogGPUFull,
		"ggml_cuda_host_malloc: failed to allocate 512.00 MiB of pinned memory: out of memory":                             engines.LogPlain,
		"ggml_vulkan: Failed to allocate pinned memory (vk::Device::allocateMemory: ErrorOutOfDeviceMemory)":               engines.LogPlain,
		"llama_model_load: error loading model: unable to allocate CPU buffer":                                             engines.LogPlain,
		"sched_reserve: compute buffer allocation failed, retrying without pipeline parallelism":                           engines.LogRecovered,
		own + `msg="llama-server terminated" error="signal: killed" exit=unknown`:                                          engines.LogWorkerGone,
		own + `msg="llama runner terminated" error="exit status 2"`:                                                        engines.LogWorkerEnded,
		own + `msg="Load failed" model=/m/blobs/sha256-af error="llama-server process has terminated: signal: killed"`:     engines.LogWorkerEnded,
		own + `msg="Load failed" model=/m/blobs/sha256-af error="timed out waiting for llama runner to start: ctx cancel"`: engines.LogPlain,
		"0.00.055.512 I srv    load_model: loading model '/m/a.gguf'":                                                      engines.LogLoading,
		`{"type":"log","time":5512,"level":"info","msg":"srv  llama_server: model loaded\n"}`:                              engines.LogLoaded,
	} {
		if got, ok := engines.ReadLog(Engines(), line); !ok || got.Kind != want {
			t.Errorf("%q: kind %d, known %v; want %d", line, got.Kind, ok, want)
		}
	}
}

func TestPromptsAndPollsAreLeftOut(t *testing.T) {
	for _, line := range []string{
		"PRIVATE words, and CUDA error: out of memory",
		`srv  log_server_r: request:  {"prompt":"PRIVATE cudaMalloc failed: out of memory"}`,
		"0.01.000.001 D slot process_toke: id  0 | task 0 | n_decoded = 1, n_remaining = 4, next token:   273 'PRIVATE'",
		"slot process_toke: id  0 | task 0 | n_decoded = 1, n_remaining = 4, next token:   273 'PRIVATE'",
		"slot update_slots: id  0 | task 0 | prompt token   0:      1 'PRIVATE'",
		"slot update_slots: id  0 | task 0 | old: ... PRIVATE | words",
		"srv    send_error: task id = 3, error: Failed to parse input: PRIVATE",
		"main: chat template, example_format: 'PRIVATE",
		`time=2026-12-25T12:00:00Z level=DEBUG source=server.go:1 msg="completion request" prompt="PRIVATE"`,
		`time=2026-12-25T12:00:00Z level=WARN source=qwen3coder.go:71 msg="tool call parsing failed" error="PRIVATE"`,
		`time=2026-12-25T12:00:00Z level=ERROR source=server.go:9 msg="post predict" error="bad msg=PRIVATE" body="a \" size=PRIVATE"`,
		`time=2026-12-25T12:00:00Z level=INFO source=routes.go:1802 msg="server config" env="map[HTTPS_PROXY:PRIVATE]"`,
		`[GIN] 2026/12/25 - 12:15:18 | 200 |  9.2s |       127.0.0.1 | POST     "/api/generate?q=PRIVATE"`,
		`INFO 12-25 12:00:00 [logger.py:39] Received request 1: prompt: 'PRIVATE torch.OutOfMemoryError: CUDA out of memory'`,
		`[GIN] 2026/12/25 - 12:15:18 | 200 |  9.2µs |       127.0.0.1 | GET      "/api/ps"`,
		`[GIN] 2026/12/25 - 12:15:18 | 200 |  9.2ms |       127.0.0.1 | POST     "/api/show"`,
		"srv  log_server_r: done request: GET /slots 127.0.0.1 200",
		"0.09.000.001 I srv  update_slots: all slots are idle",
	} {
		got, _ := engines.ReadLog(Engines(), line)
		if got.Kind != engines.LogPlain || (got.Text != "" && !strings.Contains(line, "PRIVATE")) || strings.Contains(got.Text, "PRIVATE") {
			t.Errorf("%q gave %+v", line, got)
		}
	}
}

func TestRunnerSettingsComeFromTheLog(t *testing.T) {
	got, _ := engines.ReadLog(Engines(), `time=2026-12-25T12:15:09.060Z level=INFO source=runner.go:895 msg=load request="{Operation:commit `+
		`LoraPath:[] Parallel:2 BatchSize:512 FlashAttention:Auto KvSize:32768 KvCacheType: NumThreads:1 GPULayers:[] UseMmap:false}"`)
	if s := got.Settings; s == nil || *s.Context != 32768 || *s.Parallel != 2 || !s.NoMmap || s.CacheTypeK != "" {
		t.Errorf("got %+v", s)
	}
}

// These are lines of builds 5649, 9222 and 11669, and of Ollama 0.40.
func TestLogFacts(t *testing.T) {
	type fact = sample.LogFact
	const slot = "slot print_timing: id  1 | task 24 | "
	of := func(f fact) fact { f.Slot, f.Task = 1, 24; return f }
	for line, want := range map[string]fact{
		"0.00.792.561 I " + slot + "processing task, is_child = 0":                                                                                    of(fact{Kind: sample.LogBegan}),
		"[41873] 0.00.792.561 I " + slot + "processing task":                                                                                          of(fact{Kind: sample.LogBegan, Port: 41873}),
		slot + "new prompt, n_ctx_slot = 1024, n_keep = 0, n_prompt_tokens = 711":                                                                     of(fact{Kind: sample.LogPrompt, Tokens: 711, Limit: 1024}),
		slot + "new prompt, n_ctx_slot = 4096, n_keep = 4, task.n_tokens = 11":                                                                        of(fact{Kind: sample.LogPrompt, Tokens: 11, Limit: 4096}),
		slot + "kv cache rm [128, end)":                                                                                                               of(fact{Kind: sample.LogCached, Tokens: 128}),
		slot + "cached n_tokens = 10, memory_seq_rm [10, end)":                                                                                        of(fact{Kind: sample.LogCached, Tokens: 10}),
		slot + "prompt processing, n_tokens =    384, progress = 0.54, t =   4.31 s / 89.12 tokens per second":                                        of(fact{Kind: sample.LogProgress, Tokens: 384, Share: 0.54, Ms: 4310}),
		slot + "n_gen =    100, tg =  40.00 t/s, tg_3s =  32.16 t/s":                                                                                  of(fact{Kind: sample.LogDecoded, Tokens: 100, Ms: 2500}),
		slot + "prompt eval time =     119.72 ms /    11 tokens (   10.88 ms per token,    91.88 tokens per second)":                                  of(fact{Kind: sample.LogPromptTimed, Tokens: 11, Ms: 119.72}),
		slot + "       eval time =     427.16 ms /    20 tokens (   22.48 ms per token,    44.48 tokens per second)":                                  of(fact{Kind: sample.LogDecodeTimed, Tokens: 20, Ms: 427.16}),
		slot + "draft acceptance = 0.25000 (    6 accepted /    24 generated), mean len =  1.00":                                                      of(fact{Kind: sample.LogDrafted, Tokens: 6, Limit: 24}),
		slot + "slot context shift, n_keep = 4, n_left = 4091, n_discard = 2045":                                                                      of(fact{Kind: sample.LogShifted, Tokens: 2045}),
		slot + "stop processing: n_past = 843, truncated = 1":                                                                                         of(fact{Kind: sample.LogReleased, Tokens: 843, Status: 1}),
		"slot get_availabl: id  1 | task -1 | selected slot by LCP similarity, f_sim_best = 0.167 (> 0.100 thold), f_keep = 0.033":                    {Kind: sample.LogMatched, Slot: 1, Share: 0.167, Kept: 0.033},
		"slot get_availabl: id  0 | task -1 | selected slot by LRU, n_tokens = 30, t_last = 400780250":                                                {Kind: sample.LogUnmatched, Tokens: 30},
		"0.13.909.514 W srv          stop: cancel task, id_task = 24":                                                                                 {Kind: sample.LogCancelled, Task: 24},
		"srv    send_error: task id = 168, error: request (1501 tokens) exceeds the available context size (1024 tokens), try increasing it":          {Kind: sample.LogRefused, Task: 168, Tokens: 1501, Limit: 1024},
		`[GIN] 2026/12/29 - 06:49:33 | 200 |  1.065611237s |       127.0.0.1 | POST     "/api/generate"`:                                              {Kind: sample.LogAnswered, Status: 200, Ms: 1065.6},
		`[GIN] 2026/12/29 - 06:49:33 | 501 |   17.166457ms |       127.0.0.1 | POST     "/api/embed"`:                                                 {Kind: sample.LogEmbedded, Status: 501, Ms: 17.1},
		`time=2026-12-31T12:43:26.862Z level=INFO source=llama_server.go:1656 msg="aborting completion request due to client closing the connection"`: {Kind: sample.LogWithdrawn},
		`time=2026-12-29T06:49:32.268Z level=WARN source=llama_server.go:334 msg="truncating input prompt" limit=2050 prompt=5001 keep=4 new=2050`:    {Kind: sample.LogCut, Tokens: 5001, Limit: 2050},
		`time=2026-12-29T06:49:30.957Z level=INFO source=images.go:422 msg="template selection" model=registry.ollama.ai/library/m:latest selected=x`: {Kind: sample.LogNamed, Name: "m:latest"},
	} {
		if got, _ := engines.ReadLog(Engines(), line); got.Fact != want {
			t.Errorf("%q gave %+v, want %+v", line, got.Fact, want)
		}
	}
	got, _ := engines.ReadLog(Engines(), "llama_kv_cache:      CUDA0 KV buffer size =     2.50 MiB")
	if b := got.Fact.Buffer; b == nil || *b != (sample.Buffer{Device: "CUDA0", Use: sample.BufferKV, Bytes: 5 << 19}) {
		t.Errorf("a buffer is %+v", b)
	}
}

func FuzzReadLog(f *testing.F) {
	f.Add("slot print_timing: id  0 | task 0 | n_decoded =    100, tg =  0.00 t/s")
	f.Add(`[8081] {"type":"log","time":1,"level":"info","msg":"slot release: id 0 | task 0 | stop processing: n_tokens = 7"}`)
	f.Add(`[GIN] 2026/12/29 - 06:49:31 | 200 |  1m2.5s |  ::1 | POST     "/api/chat"`)
	f.Add("time=x level=INFO source=server.go:1 msg=\"\xff\x00")
	f.Fuzz(func(t *testing.T, line string) {
		if got, _ := engines.ReadLog(Engines(), line); got.Fact.Tokens < 0 || got.Uptime < 0 || math.IsNaN(got.Fact.Ms) || math.IsInf(got.Fact.Ms, 0) {
			t.Errorf("got %+v", got)
		}
	})
}
