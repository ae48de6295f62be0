package ollama

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/engines/openai"
	"llmtop/internal/maybe"
)

// Drive generates through Ollama's own API, which alone takes a context length and gives timings.
func (Engine) Drive(c *engines.Client) engines.Driver {
	return &driver{client: c, plain: openai.Engine{}.Drive(c)}
}

type driver struct {
	client *engines.Client
	// imitation is set for a server that only copies Ollama's routes, as Docker Model
	// Runner does. Its streams count no tokens there, so plain drives it.
	imitation atomic.Bool
	plain     engines.Driver
}

// generateRequest has no "shift": another value than the loaded one reloads the model.
type generateRequest struct {
	Model     string            `json:"model"`
	Prompt    string            `json:"prompt,omitempty"`
	Messages  []engines.Message `json:"messages,omitempty"`
	Raw       bool              `json:"raw,omitempty"`
	Stream    bool              `json:"stream"`
	Truncate  bool              `json:"truncate"`
	Think     *bool             `json:"think,omitempty"`
	KeepAlive *float64          `json:"keep_alive,omitempty"`
	Options   struct {
		Context     int64    `json:"num_ctx,omitempty"`
		GPULayers   *int64   `json:"num_gpu,omitempty"`
		MainGPU     *int64   `json:"main_gpu,omitempty"`
		Threads     *int64   `json:"num_thread,omitempty"`
		Drafts      *int64   `json:"draft_num_predict,omitempty"`
		Batch       *int64   `json:"num_batch,omitempty"`
		Mmap        *bool    `json:"use_mmap,omitempty"`
		Predict     int64    `json:"num_predict,omitempty"`
		Temperature *float64 `json:"temperature,omitempty"`
		Seed        int64    `json:"seed,omitempty"`
	} `json:"options"`
}

// holding is a request that keeps a model on the given terms.
func holding(r engines.Resident) generateRequest {
	body := generateRequest{Model: r.Name}
	body.Options.Context = r.Context
	body.Options.GPULayers, body.Options.MainGPU = r.Options.GPULayers, r.Options.MainGPU
	body.Options.Threads, body.Options.Drafts = r.Options.Threads, r.Options.Drafts
	body.Options.Batch, body.Options.Mmap = r.Options.Batch, r.Options.Mmap
	switch left := time.Until(r.Expires); {
	case r.Expires.IsZero():
	case left > 100*365*24*time.Hour: // "for ever" is listed as 292 years
		body.KeepAlive = new(-1.0)
	default:
		body.KeepAlive = new(max(left, time.Second).Seconds())
	}
	return body
}

type generateChunk struct {
	Response string `json:"response"`
	Message  struct {
		Content string `json:"content"`
	} `json:"message"`
	Done      bool   `json:"done"`
	Reason    string `json:"done_reason"`
	Prompt    *int64 `json:"prompt_eval_count"`
	Cached    *int64 `json:"prompt_eval_cached_count"`
	Generated *int64 `json:"eval_count"`
	// Durations are in nanoseconds.
	Load   float64 `json:"load_duration"`
	Eval   float64 `json:"prompt_eval_duration"`
	Decode float64 `json:"eval_duration"`
}

func milliseconds(ns float64) *float64 {
	if ns <= 0 {
		return nil
	}
	return new(ns / 1e6)
}

func (d *driver) Stream(ctx context.Context, r engines.Request, token func()) (engines.Reply, error) {
	if d.imitation.Load() {
		return d.plain.Stream(ctx, r, token)
	}
	reply, err := d.generate(ctx, r, token)
	uncounted := err == nil && maybe.Value(reply.GenTokens) == 0 && maybe.Value(reply.PromptTokens) == 0
	if uncounted && r.Trial {
		other, failed := d.plain.Stream(ctx, r, func() {})
		d.imitation.Store(failed == nil && maybe.Value(other.GenTokens) > 0)
	}
	return reply, err
}

func (d *driver) generate(ctx context.Context, r engines.Request, token func()) (engines.Reply, error) {
	body := holding(engines.Resident{Name: r.Model, Context: r.Context, Expires: r.Expires, Options: r.Options})
	body.Stream, body.Options.Predict = true, r.MaxTokens
	path, text := "/api/chat", `"content"`
	body.Messages = r.Messages
	if len(r.Messages) == 0 {
		path, text, body.Prompt, body.Raw = "/api/generate", `"response"`, r.Prompt, true
	}
	if r.Greedy {
		body.Think, body.Options.Temperature, body.Options.Seed = new(false), new(0.0), engines.GreedySeed
	}
	var reply engines.Reply
	err := engines.Stream(ctx, d.client, path, body, func(raw engines.Chunk) error {
		if raw.Has(text) || raw.Has(`"thinking"`) || raw.Has(`"tool_calls"`) {
			token()
			if !r.Wants(&reply) && !raw.Has(`"done"`) {
				return nil
			}
		}
		chunk, err := engines.Decode[generateChunk](raw)
		if r.Wants(&reply) {
			reply.Text += chunk.Response + chunk.Message.Content
		}
		if chunk.Done {
			reply.Finish, reply.Ended = cmp.Or(chunk.Reason, "stop"), time.Now()
			reply.PromptTokens, reply.CachedTokens, reply.GenTokens = chunk.Prompt, chunk.Cached, chunk.Generated
			reply.LoadMs, reply.PromptMs, reply.DecodeMs = milliseconds(chunk.Load), milliseconds(chunk.Eval), milliseconds(chunk.Decode)
			if chunk.Generated != nil && chunk.Decode > 0 {
				reply.DecodeTokS = new(float64(*chunk.Generated) / chunk.Decode * 1e9)
			}
		}
		return err
	})
	if err == nil && reply.Finish == "" {
		err = fmt.Errorf("%w, as Ollama's does when a model repeats one token", engines.ErrEndedEarly)
	}
	return reply, err
}

func (d *driver) Load(ctx context.Context, r engines.Resident) error {
	_, err := engines.Post[struct{}](ctx, d.client, "/api/generate", holding(r))
	if engines.Code(err) == 400 { // an embedding model loads only through its own route
		if _, other := engines.Post[struct{}](ctx, d.client, "/api/embed", holding(r)); other != nil {
			return errors.Join(err, other)
		}
		return nil
	}
	return err
}

func (d *driver) Unload(ctx context.Context, model string) error {
	if _, err := engines.Post[struct{}](ctx, d.client, "/api/generate", generateRequest{Model: model, KeepAlive: new(0.0)}); err != nil {
		return err
	}
	return engines.Await(ctx, func() (bool, error) {
		_, loaded, err := d.find(ctx, "/api/ps", model)
		return !loaded, err
	})
}
