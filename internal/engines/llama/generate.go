package llama

import (
	"cmp"
	"context"
	"path"
	"sync/atomic"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/engines/openai"
	"llmtop/internal/sample"
)

// Drive generates through /completion, which adds no template for prompts to share.
func (Engine) Drive(c *engines.Client) engines.Driver { return &driver{client: c} }

type driver struct {
	client *engines.Client
	// chatOnly is set behind a proxy that passes only the OpenAI routes.
	chatOnly atomic.Bool
}

type offered struct {
	ID      string   `json:"id"`
	Aliases []string `json:"aliases"`
	// Status is set by a router.
	Status *struct {
		Value  string   `json:"value"`
		Args   []string `json:"args"`
		Failed bool     `json:"failed"`
	} `json:"status"`
}

func (d *driver) offered(ctx context.Context) ([]offered, error) {
	return openai.List[offered](ctx, d.client)
}

func (d *driver) Models(ctx context.Context) ([]engines.Offer, error) {
	status, err := Engine{}.Watch(d.client).Status(ctx)
	if err != nil {
		return nil, err
	}
	if status.Health == sample.Loading {
		return nil, engines.ErrLoading
	}
	list, err := d.offered(ctx)
	if !status.Several {
		only := engines.Offer{Name: status.Models[0].Name, Aliases: []string{path.Base(status.Models[0].File)}}
		for _, model := range list {
			only.Aliases = append(append(only.Aliases, model.ID), model.Aliases...)
		}
		return []engines.Offer{only}, err
	}
	var offers []engines.Offer
	for _, model := range list {
		mute := model.Status != nil && engines.Flags{Args: model.Status.Args}.Has("--embedding", "--embeddings", "--rerank", "--reranking")
		offers = append(offers, engines.Offer{Name: model.ID, Aliases: model.Aliases, Mute: mute})
	}
	return offers, err
}

func (d *driver) Describe(ctx context.Context, model string) (engines.Facts, error) {
	status, err := Engine{}.Watch(d.client).Status(ctx)
	facts := engines.Facts{Version: status.Version}
	for _, m := range status.Models {
		if m.Name == model || !status.Several {
			facts.Quant, facts.Bytes, facts.Context, facts.Slots = m.Quant, m.WeightBytes, m.Context, m.Slots
			oneSlot := m.Slots != nil && *m.Slots == 1
			splitPool := m.Settings != nil && !m.Settings.SharedPool
			facts.OwnContext = oneSlot || splitPool
		}
	}
	return facts, err
}

// Pool can be more than a slot's context, which is capped by the model's trained context and by --kv-unified-per-slot.
func (*driver) Pool(flags []string) *int64 {
	launch, _ := Engine{}.Launch(append([]string{"llama-server"}, flags...), nil)
	return launch.Settings.PoolTokens
}

func (d *driver) CountTokens(ctx context.Context, model, prompt string) (int64, error) {
	if d.chatOnly.Load() {
		return 0, &engines.ReplyError{Reason: "a chat's template is not counted"}
	}
	reply, err := engines.Post[struct{ Tokens []int64 }](ctx, d.client, "/tokenize", struct {
		Model      string `json:"model"`
		Content    string `json:"content"`
		AddSpecial bool   `json:"add_special"`
	}{model, prompt, true})
	return int64(len(reply.Tokens)), err
}

type completionRequest struct {
	Model       string   `json:"model"`
	Prompt      string   `json:"prompt"`
	Predict     int64    `json:"n_predict"`
	Stream      bool     `json:"stream"`
	IgnoreEOS   bool     `json:"ignore_eos"`
	CachePrompt bool     `json:"cache_prompt"`
	Temperature *float64 `json:"temperature,omitempty"`
	Seed        int64    `json:"seed,omitempty"`
}

type completionChunk struct {
	Content   string          `json:"content"`
	Stop      bool            `json:"stop"`
	StopType  string          `json:"stop_type"`
	Truncated bool            `json:"truncated"`
	Prompt    *int64          `json:"tokens_evaluated"`
	Generated *int64          `json:"tokens_predicted"`
	Timings   *openai.Timings `json:"timings"`
}

func (d *driver) Stream(ctx context.Context, r engines.Request, token func()) (engines.Reply, error) {
	if len(r.Messages) == 0 && !d.chatOnly.Load() {
		reply, err := d.complete(ctx, r, token)
		if !r.Trial || !engines.Absent(err) {
			return reply, err
		}
		d.chatOnly.Store(true)
	}
	return openai.Chat(ctx, d.client, r, token)
}

func (d *driver) complete(ctx context.Context, r engines.Request, token func()) (engines.Reply, error) {
	body := completionRequest{Model: r.Model, Prompt: r.Prompt, Predict: r.MaxTokens, Stream: true, IgnoreEOS: r.Force, CachePrompt: !r.NoCache}
	if r.Greedy {
		body.Temperature, body.Seed = new(0.0), engines.GreedySeed
	}
	var reply engines.Reply
	err := engines.Stream(ctx, d.client, "/completion", body, func(raw engines.Chunk) error {
		last := raw.Has(`"stop"`)
		// A token that ends in the middle of a character comes with no text.
		if !last || raw.Has(`"content"`) {
			token()
		}
		if !last && !r.Wants(&reply) {
			return nil
		}
		chunk, err := engines.Decode[completionChunk](raw)
		if r.Wants(&reply) {
			reply.Text += chunk.Content
		}
		if !chunk.Stop {
			return err
		}
		reply.Finish, reply.Ended = "stop", time.Now()
		reply.PromptTokens, reply.GenTokens = chunk.Prompt, chunk.Generated
		chunk.Timings.Fill(&reply)
		reachedCap := chunk.StopType == "" && *cmp.Or(reply.GenTokens, new(int64)) >= r.MaxTokens
		if chunk.StopType == "limit" || reachedCap {
			reply.Finish = "length"
		}
		if chunk.Truncated {
			return &engines.ReplyError{Reason: "the server cut the request to fit its context size"}
		}
		return err
	})
	if err == nil && reply.Finish == "" {
		err = engines.ErrEndedEarly
	}
	return reply, err
}
