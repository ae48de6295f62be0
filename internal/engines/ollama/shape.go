package ollama

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

// shown is the reply of /api/show, less the vocabulary.
type shown struct {
	metadata map[string]json.RawMessage
	tensors  []sample.Tensor
	// parameters has a line for each of the model's own options, such as "num_ctx 8192".
	parameters string
	// projectorNumbers is the size of its vision projector, where that is a separate file.
	projectorNumbers int64
}

// Tensors gives a model's metadata and tensors, also to a user who cannot read
// its files. It loads nothing.
func (Engine) Tensors(ctx context.Context, c *engines.Client, model string) (map[string]json.RawMessage, []sample.Tensor, error) {
	reply, err := showWhole(ctx, c, model)
	return reply.metadata, reply.tensors, err
}

// showWhole asks for the long reply, which has megabytes of vocabulary, only if the short one leaves something out.
func showWhole(ctx context.Context, c *engines.Client, model string) (shown, error) {
	reply, err := show(ctx, c, model, false)
	if err != nil || reply.complete() {
		return reply, err
	}
	return show(ctx, c, model, true)
}

// complete is false where Ollama left out the tensors, or emptied a list that has a value for each layer.
func (s shown) complete() bool {
	for key, value := range s.metadata {
		emptied := string(value) == "null" || string(value) == "[]"
		if emptied && strings.Contains(key, ".attention.") {
			return false
		}
	}
	return len(s.tensors) > 0
}

func show(ctx context.Context, c *engines.Client, model string, verbose bool) (shown, error) {
	request, err := json.Marshal(struct {
		Model   string `json:"model"`
		Verbose bool   `json:"verbose"`
	}{model, verbose})
	if err != nil {
		return shown{}, err
	}
	reply := shown{metadata: map[string]json.RawMessage{}}
	err = c.Read(ctx, http.MethodPost, "/api/show", request, func(body io.Reader, _ http.Header) error {
		return reply.decode(json.NewDecoder(body))
	})
	return reply, err
}

// decode goes key by key, so that the vocabulary is never held in memory.
func (s *shown) decode(d *json.Decoder) error {
	return eachKey(d, func(key string) error {
		switch key {
		case "tensors":
			return d.Decode(&s.tensors)
		case "parameters":
			return d.Decode(&s.parameters)
		case "projector_info":
			return eachKey(d, func(key string) error {
				if key == "general.parameter_count" {
					return d.Decode(&s.projectorNumbers)
				}
				return skipValue(d)
			})
		case "model_info":
			return eachKey(d, func(key string) error { return s.decodeMetadata(d, key) })
		}
		return skipValue(d)
	})
}

func (s *shown) decodeMetadata(d *json.Decoder, key string) error {
	if strings.HasPrefix(key, "tokenizer.") {
		return skipValue(d)
	}
	var value json.RawMessage
	err := d.Decode(&value)
	s.metadata[key] = value
	return err
}

// eachKey reads an object, or null. visit must read each key's value.
func eachKey(d *json.Decoder, visit func(key string) error) error {
	opening, err := d.Token()
	if err != nil || opening == nil {
		return err
	}
	if opening != json.Delim('{') {
		return &json.UnmarshalTypeError{Value: "value"}
	}
	for d.More() {
		token, err := d.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		err = visit(key)
		if err != nil {
			return err
		}
	}
	_, err = d.Token()
	return err
}

func skipValue(d *json.Decoder) error {
	depth := 0
	for {
		token, err := d.Token()
		if err != nil {
			return err
		}
		switch token {
		case json.Delim('['), json.Delim('{'):
			depth++
		case json.Delim(']'), json.Delim('}'):
			depth--
		}
		if depth == 0 {
			return nil
		}
	}
}
