package openai

import (
	"cmp"
	"context"
	"time"

	"llmtop/internal/engines"
)

type chatRequest struct {
	Model         string            `json:"model"`
	Messages      []engines.Message `json:"messages"`
	MaxTokens     int64             `json:"max_tokens"`
	Stream        bool              `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	Temperature *float64 `json:"temperature,omitempty"`
	Seed        int64    `json:"seed,omitempty"`

	// The rest is from llama-server, vLLM and SGLang.
	IgnoreEOS   bool  `json:"ignore_eos,omitempty"`
	CachePrompt *bool `json:"cache_prompt,omitempty"`
	Template    struct {
		Thinking *bool `json:"enable_thinking"`
	} `json:"chat_template_kwargs,omitzero"`
}

func plainChat(r engines.Request) chatRequest {
	body := chatRequest{Model: r.Model, Messages: r.Messages, MaxTokens: r.MaxTokens, Stream: true}
	body.StreamOptions.IncludeUsage = true
	if len(r.Messages) == 0 {
		body.Messages = []engines.Message{{Role: "user", Content: r.Prompt}}
	}
	if r.Greedy {
		body.Temperature, body.Seed = new(0.0), engines.GreedySeed
	}
	return body
}

// Chat streams a chat completion, with the extra fields that local servers share.
func Chat(ctx context.Context, c *engines.Client, r engines.Request, token func()) (engines.Reply, error) {
	body := plainChat(r)
	body.IgnoreEOS = r.Force
	if r.NoCache {
		body.CachePrompt = new(false)
	}
	if r.Greedy {
		body.Template.Thinking = new(false)
	}
	return chat(ctx, c, body, r, token)
}

type chatChunk struct {
	Choices []struct {
		Delta struct {
			Content string `json:"content"`
		} `json:"delta"`
		Finish string `json:"finish_reason"`
	} `json:"choices"`
	Usage struct {
		Prompt     *int64 `json:"prompt_tokens"`
		Completion *int64 `json:"completion_tokens"`
		Details    struct {
			Cached *int64 `json:"cached_tokens"`
		} `json:"prompt_tokens_details"`
	} `json:"usage"`
	Timings *Timings `json:"timings"`
}

// Timings are llama-server's, which also come through proxies in front of it.
type Timings struct {
	// Computed leaves out Cached.
	Computed   *int64   `json:"prompt_n"`
	Cached     *int64   `json:"cache_n"`
	Generated  *int64   `json:"predicted_n"`
	PromptMs   *float64 `json:"prompt_ms"`
	DecodeMs   *float64 `json:"predicted_ms"`
	DecodeTokS *float64 `json:"predicted_per_second"`
}

// Fill adds the timings to a reply that already has its usage.
func (t *Timings) Fill(reply *engines.Reply) {
	if t == nil {
		return
	}
	reply.PromptMs, reply.DecodeMs, reply.DecodeTokS = t.PromptMs, t.DecodeMs, t.DecodeTokS
	reply.GenTokens = cmp.Or(reply.GenTokens, t.Generated)
	reply.CachedTokens = cmp.Or(t.Cached, reply.CachedTokens)
	switch {
	case t.Computed == nil:
	case reply.PromptTokens == nil:
		reply.PromptTokens = new(*t.Computed + *cmp.Or(t.Cached, new(int64)))
	case reply.CachedTokens == nil && *t.Computed <= *reply.PromptTokens:
		reply.CachedTokens = new(*reply.PromptTokens - *t.Computed)
	}
}

func chat(ctx context.Context, c *engines.Client, body chatRequest, r engines.Request, token func()) (engines.Reply, error) {
	var reply engines.Reply
	var timings *Timings
	banner := loadingBanner{asked: time.Now()}
	err := engines.Stream(ctx, c, "/v1/chat/completions", body, func(raw engines.Chunk) error {
		if banner.holds(raw) {
			reply.LoadMs = banner.milliseconds()
			return nil
		}
		hasOutput := raw.Has(`"content"`) || raw.Has(`"reasoning_content"`) || raw.Has(`"reasoning"`) || raw.Has(`"tool_calls"`)
		if hasOutput && raw.Has(`"delta"`) {
			token()
			if !r.Wants(&reply) && reply.Finish == "" && !raw.Has(`"finish_reason"`) {
				return nil
			}
		}
		chunk, err := engines.Decode[chatChunk](raw)
		for _, choice := range chunk.Choices {
			if r.Wants(&reply) {
				reply.Text += choice.Delta.Content
			}
			if choice.Finish != "" && reply.Finish == "" {
				reply.Finish, reply.Ended = choice.Finish, time.Now()
			}
		}
		reply.PromptTokens = cmp.Or(chunk.Usage.Prompt, reply.PromptTokens)
		reply.GenTokens = cmp.Or(chunk.Usage.Completion, reply.GenTokens)
		reply.CachedTokens = cmp.Or(chunk.Usage.Details.Cached, reply.CachedTokens)
		timings = cmp.Or(chunk.Timings, timings)
		return err
	})
	timings.Fill(&reply)
	switch {
	case err != nil:
		return reply, err
	case reply.Finish == "":
		return reply, engines.ErrEndedEarly
	case reply.Finish == "abort", reply.Finish == "error":
		return reply, &engines.ReplyError{Reason: "the server gave the request up (" + reply.Finish + ")"}
	}
	return reply, nil
}
