// Package all lists the engines.
package all

import (
	"llmtop/internal/engines"
	"llmtop/internal/engines/llama"
	"llmtop/internal/engines/llamaswap"
	"llmtop/internal/engines/ollama"
	"llmtop/internal/engines/openai"
	"llmtop/internal/engines/sglang"
	"llmtop/internal/engines/vllm"
)

// Engines are in the order in which they are tried on an unknown server.
func Engines() []engines.Engine {
	return []engines.Engine{
		llama.Engine{},
		ollama.Engine{},
		llamaswap.Engine{Backends: []engines.Engine{llama.Engine{}, vllm.Engine{}, sglang.Engine{}}},
		vllm.Engine{},
		sglang.Engine{},
		openai.Engine{},
	}
}
