package ollama

import (
	"context"
	"encoding/json"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

// Tensors gives a model's metadata and tensors, also to a user who cannot read
// its files. It loads nothing.
func (Engine) Tensors(ctx context.Context, c *engines.Client, model string) (map[string]json.RawMessage, []sample.Tensor, error) {
	reply, err := engines.Post[struct {
		Metadata map[string]json.RawMessage `json:"model_info"`
		Tensors  []sample.Tensor            `json:"tensors"`
	}](ctx, c, "/api/show", struct {
		Model string `json:"model"`
	}{model})
	return reply.Metadata, reply.Tensors, err
}
