// Package openai speaks the OpenAI API, which most inference servers offer.
package openai

import (
	"context"
	"slices"

	"llmtop/internal/engines"
)

// Engine is any server that offers the OpenAI API and is of no better known kind.
type Engine struct{}

// Name is the engine's name in snapshots.
func (Engine) Name() string { return "openai" }

// Traits implements the optional part of engines.Engine.
func (Engine) Traits() engines.Traits { return engines.Traits{Generic: true} }

// Launch knows no program: such a server is watched only when it is named.
func (Engine) Launch(_, _ []string) (engines.Launch, bool) { return engines.Launch{}, false }

// Recognise accepts any server that lists its models, so it must be asked last.
func (Engine) Recognise(ctx context.Context, c *engines.Client) (bool, error) {
	_, err := Cards(ctx, c)
	if engines.Absent(err) {
		return false, nil
	}
	return err == nil, err
}

// Card is an entry of a server's list of models.
type Card struct {
	ID      string `json:"id"`
	OwnedBy string `json:"owned_by"`
	// Root is where the weights came from, and is shared by aliases. Only an adapter has a Parent.
	Root    string `json:"root"`
	Parent  string `json:"parent"`
	Context *int64 `json:"max_model_len"`
}

// Cards lists a server's models, which wakes and loads none on any engine.
func Cards(ctx context.Context, c *engines.Client) ([]Card, error) {
	list, err := engines.Get[struct {
		Data []Card `json:"data"`
	}](ctx, c, "/v1/models")
	if err == nil && list.Data == nil {
		err = &engines.ReplyError{Reason: "/v1/models holds no list of models"}
	}
	return list.Data, err
}

// SignedBy recognises a server by the owner that it gives its models.
func SignedBy(ctx context.Context, c *engines.Client, names ...string) (bool, error) {
	cards, err := Cards(ctx, c)
	if engines.Absent(err) {
		return false, nil
	}
	return slices.Contains(names, owner(cards)), err
}

func owner(cards []Card) string {
	if len(cards) == 0 {
		return ""
	}
	return cards[0].OwnedBy
}
