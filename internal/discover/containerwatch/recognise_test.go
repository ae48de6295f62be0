package containerwatch

import (
	"testing"

	"llmtop/internal/engines/all"
)

func TestServersInCommandLines(t *testing.T) {
	f := New(Options{Engines: all.Engines()})
	for _, c := range []struct {
		args   []string
		engine string
		port   int
	}{
		{[]string{"/bin/ollama", "serve"}, "ollama", 0},
		{[]string{"/app/llama-server", "-m", "/my models/a.gguf", "--port", "81"}, "llama-server", 81},
		{[]string{"/sbin/tini", "--", "llama-server", "--port", "82"}, "llama-server", 82},
		{[]string{"/opt/nvidia/nvidia_entrypoint.sh", "vllm", "serve", "m", "--port", "83"}, "vllm", 83},
		{[]string{"sh", "-c", "cd /app && X=1 ./llama-server --port 84; echo --port 1"}, "llama-server", 84},
		{[]string{"/bin/bash", "-c", "ollama serve & sleep 5; ollama pull m; wait"}, "ollama", 0},
		{[]string{"ollama", "pull", "m"}, "", 0},
		{[]string{"cp", "llama-server", "/out"}, "", 0},
		{nil, "", 0},
	} {
		name := ""
		engine, launch := f.recognise(c.args, nil)
		if engine != nil {
			name = engine.Name()
		}
		if name != c.engine || launch.Port != c.port {
			t.Errorf("%q: %q at %d", c.args, name, launch.Port)
		}
	}
}
