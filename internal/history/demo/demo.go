// Package demo holds the recording that `llmtop demo` plays. `make demo` records it anew.
package demo

import _ "embed"

// Recording is of a real llama-server, and a real Ollama in a container whose runner is killed.
//
//go:embed demo.jsonl.gz
var Recording []byte
