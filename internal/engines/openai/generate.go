package openai

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

// Drive generates through chat completions, the one route that all such servers have.
func (Engine) Drive(c *engines.Client) engines.Driver { return &driver{client: c} }

type driver struct {
	client *engines.Client
	// strict is set once the server has refused fields from outside the OpenAI API.
	strict atomic.Bool
}

type offered struct {
	ID string `json:"id"`
	// MaxModelLen is vLLM's and SGLang's, which queue what their pool cannot hold.
	MaxModelLen   *int64 `json:"max_model_len"`
	ContextLength *int64 `json:"context_length"`
	Meta          struct {
		Context *int64 `json:"n_ctx"`
		Size    *int64 `json:"size"`
	} `json:"meta"`
}

// List reads /v1/models, which is empty on a server that lacks it.
func List[Model any](ctx context.Context, c *engines.Client) ([]Model, error) {
	list, err := engines.Get[struct{ Data []Model }](ctx, c, "/v1/models")
	if engines.Absent(err) {
		return nil, nil
	}
	return list.Data, err
}

func (d *driver) Models(ctx context.Context) ([]engines.Offer, error) {
	list, err := List[offered](ctx, d.client)
	var offers []engines.Offer
	for _, model := range list {
		// The API does not say what a model is for, so its name has to.
		name := strings.ToLower(model.ID)
		mute := strings.Contains(name, "embed") || strings.Contains(name, "rerank")
		offers = append(offers, engines.Offer{Name: model.ID, Mute: mute})
	}
	return offers, err
}

func (d *driver) Describe(ctx context.Context, model string) (engines.Facts, error) {
	var facts engines.Facts
	list, err := List[offered](ctx, d.client)
	if i := slices.IndexFunc(list, func(m offered) bool { return m.ID == model }); i >= 0 {
		m := list[i]
		facts.Context, facts.OwnContext = cmp.Or(m.MaxModelLen, m.Meta.Context, m.ContextLength), m.MaxModelLen != nil
		facts.Bytes = m.Meta.Size
	}
	if d.strict.Load() {
		facts.Limitations = append(facts.Limitations, sample.Note{Code: engines.NotePlainAPI,
			Message: "the server takes only the plain OpenAI API: a reply's length cannot be forced, nor thinking turned off"})
	}
	return facts, err
}

func (d *driver) Stream(ctx context.Context, r engines.Request, token func()) (engines.Reply, error) {
	if d.strict.Load() {
		return chat(ctx, d.client, plainChat(r), r, token)
	}
	reply, err := Chat(ctx, d.client, r, token)
	code := engines.Code(err)
	refused := code == http.StatusBadRequest || code == http.StatusUnprocessableEntity
	if r.Trial && refused {
		reply, err = chat(ctx, d.client, plainChat(r), r, token)
		d.strict.Store(err == nil)
	}
	return reply, err
}
