// Package all lists the engines.
package all

import (
	"llmtop/internal/engines"
	"llmtop/internal/engines/llama"
	"llmtop/internal/engines/ollama"
)

// Engines are in the order in which they are tried on an unknown server.
func Engines() []engines.Engine {
	return []engines.Engine{
		llama.Engine{},
		ollama.Engine{},
	}
}
