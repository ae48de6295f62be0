package openai

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// maxModels bounds the rows of a gateway, which can list hundreds.
const maxModels = 16

// The owners that two servers give their models. Each needs special handling.
const (
	lmStudio       = "organization_owner"
	llamaCppPython = "me"
)

type watcher struct {
	client *engines.Client
	cards  []Card
}

// Watch returns a reader for one server.
func (Engine) Watch(c *engines.Client) engines.Watcher { return &watcher{client: c} }

func (w *watcher) Status(ctx context.Context) (sample.Status, error) {
	if owner(w.cards) == lmStudio {
		if status, err := w.loaded(ctx); err == nil {
			return status, nil
		}
	}
	first := w.cards == nil
	if err := w.list(ctx); err != nil {
		w.cards = nil
		return sample.Status{}, err
	}
	if first && owner(w.cards) == lmStudio {
		return w.Status(ctx)
	}
	var models []sample.Model
	for _, card := range w.cards {
		models = append(models, sample.Model{Name: card.ID, Context: card.Context})
	}
	return status(models, len(models) > 1), nil
}

func (w *watcher) list(ctx context.Context) (err error) {
	if owner(w.cards) != llamaCppPython {
		w.cards, err = Cards(ctx, w.client)
		return err
	}
	// There, asking for the list waits for the model and cuts a running stream short.
	resp, err := w.client.Do(ctx, http.MethodGet, "/", nil)
	if err == nil {
		return resp.Body.Close()
	}
	if engines.Absent(err) {
		return nil
	}
	return err
}

// loaded asks LM Studio, whose /v1/models also lists all that is only on disk.
func (w *watcher) loaded(ctx context.Context) (sample.Status, error) {
	list, err := engines.Get[struct {
		Data []struct {
			ID      string `json:"id"`
			State   string `json:"state"`
			Quant   string `json:"quantization"`
			Context *int64 `json:"loaded_context_length"`
		} `json:"data"`
	}](ctx, w.client, "/api/v0/models")
	if err == nil && list.Data == nil {
		err = errors.ErrUnsupported
	}
	var models []sample.Model
	for _, m := range list.Data {
		if m.State == "loaded" {
			models = append(models, sample.Model{Name: m.ID, Quant: text.Clean(m.Quant), Context: m.Context})
		}
	}
	loaded := status(models, true)
	for i := range loaded.Models {
		loaded.Models[i].Notes = []sample.Note{{
			Code:    sample.NoteNoActivity,
			Message: "This port shows no activity: run llmtop with no target, on LM Studio's machine and as its user.",
		}}
	}
	return loaded, err
}

func status(listed []sample.Model, several bool) sample.Status {
	notes := []sample.Note{{Code: sample.NoteNoActivity, Message: "The OpenAI API shows no activity: a sweep measures its speed."}}
	if len(listed) > maxModels {
		notes = append(notes, sample.Note{Code: "many_models", Message: fmt.Sprintf("Only the first %d of its %d models are shown.", maxModels, len(listed))})
		listed = listed[:maxModels]
	}
	var models []sample.Model
	for _, m := range listed {
		m.Name, m.Health, m.Notes = text.Clean(m.Name), sample.Ready, notes
		if m.Name != "" && !slices.ContainsFunc(models, func(seen sample.Model) bool { return seen.Name == m.Name }) {
			models = append(models, m)
		}
	}
	return sample.Status{Health: sample.Ready, Models: models, Several: several}
}

// Activity is never called, as no model is Metered.
func (*watcher) Activity(context.Context, string) (sample.Activity, error) {
	return sample.Activity{}, errors.ErrUnsupported
}
