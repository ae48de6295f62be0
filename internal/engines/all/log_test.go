package all

import (
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"llmtop/internal/engines"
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
		own + `msg="llama runner terminated" error="exit status 2"`:                                                        engines.LogWorkerEnded,
		own + `msg="Load failed" model=/m/blobs/sha256-af error="llama-server process has terminated: signal: killed"`:     engines.LogWorkerEnded,
		own + `msg="Load failed" model=/m/blobs/sha256-af error="timed out waiting for llama runner to start: ctx cancel"`: engines.LogPlain,
		"slot print_timing: id  3 | task 9 | n_gen =    412, tg =  40.00 t/s, tg_3s =  38.21 t/s":                          engines.LogDecoded,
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

// The log is of a reply for which Ollama 0.30 told its client 500 tokens, after a prompt of 15.
func TestMeterOnARealLog(t *testing.T) {
	text, err := os.ReadFile("testdata/ollama-0.30.log")
	if err != nil {
		t.Fatal(err)
	}
	for _, cancelled := range []bool{false, true} {
		var meter engines.LogMeter
		var round time.Time
		var known, unknown, sum float64
		for line := range strings.Lines(string(text)) {
			stamp, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
			at, _ := time.Parse(time.RFC3339Nano, stamp)
			if round.IsZero() {
				round = at
			}
			for ; round.Before(at); round = round.Add(time.Second) {
				if a := meter.Read(round); a.Pace.Tokens == nil {
					unknown++
				} else if *a.Running > 0 {
					known, sum = known+1, sum+*a.Pace.Tokens
				}
			}
			if read, ok := engines.ReadLog(Engines(), rest); ok && (!cancelled || !strings.Contains(rest, "eval time")) {
				meter.Add(at, read)
			}
		}
		// After its first 100 tokens it made 400 in 22.9 s.
		if mean := sum / known; math.Abs(mean/(400/22.9)-1) > 0.1 || unknown > 5 {
			t.Errorf("a mean of %.1f tok/s, and %v rounds unknown", mean, unknown)
		}
		meter.Read(round)
		a := meter.Read(round.Add(time.Second))
		if *a.Generated != 500 || *a.Running != 0 || *a.Pace.Tokens != 0 || (!cancelled && *a.Prompt != 15) {
			t.Errorf("cancelled %v: generated %v, running %v, pace %v, prompt %v", cancelled, *a.Generated, *a.Running, *a.Pace.Tokens, *a.Prompt)
		}
	}
}

func FuzzReadLog(f *testing.F) {
	f.Add("slot print_timing: id  0 | task 0 | n_decoded =    100, tg =  0.00 t/s")
	f.Add("time=x level=INFO source=server.go:1 msg=\"\xff\x00")
	f.Fuzz(func(t *testing.T, line string) {
		if got, _ := engines.ReadLog(Engines(), line); got.Tokens < 0 || math.IsNaN(got.Seconds) || math.IsInf(got.Seconds, 0) {
			t.Errorf("got %+v", got)
		}
	})
}
