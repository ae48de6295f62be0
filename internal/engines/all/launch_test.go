package all

import (
	"fmt"
	"strings"
	"testing"

	"llmtop/internal/engines"
	"llmtop/internal/engines/ollama"
)

func launched(command string) string {
	for _, engine := range Engines() {
		l, ok := engine.Launch(strings.Fields(command), nil)
		switch {
		case !ok:
			continue
		case l.Worker:
			return engine.Name() + " worker"
		case strings.Contains(asJSON(l), "secret"):
			return "a key in " + asJSON(l)
		}
		return strings.TrimSpace(fmt.Sprintf("%s %s%s:%d/%v tls=%t %s %s", engine.Name(), l.Socket, l.Host, l.Port, l.DefaultPorts, l.TLS, l.Model, l.File))
	}
	return ""
}

func TestCommandLines(t *testing.T) {
	for command, want := range map[string]string{
		"/opt/v/bin/python3.12 /opt/v/bin/vllm serve Qwen/Qwen3-8B --port 8001 --api-key secret1 secret2": "vllm :8001/[8000] tls=false Qwen/Qwen3-8B",
		"python3 -u -X utf8 -m vllm.entrypoints.openai.api_server --model=/m/q.gguf --host ::1":           "vllm ::1:0/[8000] tls=false /m/q.gguf /m/q.gguf",
		"vllm serve --model m --served_model_name a b --uds /run/v.sock --ssl-certfile c.pem":             "vllm /run/v.sock:0/[8000] tls=true a",
		"python3 -m sglang.launch_server --model-path m --node-rank 0 --admin-api-key=secret":             "sglang 127.0.0.1:0/[30000] tls=false m",
		"python3 /usr/bin/sglang serve --model m --host 0.0.0.0 --port 31000":                             "sglang 0.0.0.0:31000/[30000] tls=false m",
		"/app/llama-swap -config c.yaml -listen localhost:9292":                                           "llama-swap localhost:9292/[8080] tls=false",
		"./llama-swap-linux-amd64 --tls-cert-file=c --tls-key-file=k":                                     "llama-swap :0/[8443] tls=true",
		"python3 -m vllm.entrypoints.launchers.api_server.entry --model m":                                "vllm :0/[8000] tls=false m",
		"vllm-rs serve m --port 8001": "vllm :8001/[8000] tls=false m",

		"VLLM::EngineCore":      "vllm worker",
		"sglang::scheduler_TP0": "sglang worker",

		"vllm bench serve --port 8000": "",
		"vllm serve m --headless":      "",
		"vllm serve --help":            "",
		"vllm":                         "",
		"python3":                      "",
		"python3 -m":                   "",
		"python3 -c vllm serve":        "",
		"python3 -m pip install vllm":  "",
		"python3 -m sglang.bench_serving --port 30000": "",
		"python -m sglang.launch_server --node-rank 1": "",
		"vim llama-swap":      "",
		"llama-swap -version": "",
		"":                    "",
	} {
		if got := launched(command); got != want {
			t.Errorf("%q is %q, want %q", command, got, want)
		}
	}
}

// Counting segments is proven only for the runners of GGUF files.
func TestOllamasRunnersAreToldApart(t *testing.T) {
	for command, want := range map[string]engines.Meter{
		"ollama runner --model /m/blobs/sha256-1f --port 4":                 engines.MeterSegments,
		"ollama runner --ollama-engine --model /m/blobs/sha256-1f --port 4": engines.MeterSegments,
		"ollama runner --mlx-engine --model qwen3:8b --port 4":              engines.NoMeter,
		"ollama runner --model qwen3:8b --port 4":                           engines.NoMeter,
	} {
		l, _ := ollama.Engine{}.Launch(strings.Fields(command), nil)
		if !l.Worker || l.Meter != want {
			t.Errorf("%q has the meter %d, want %d", command, l.Meter, want)
		}
	}
}
