// Package scrape watches a server that lists its models as OpenAI does and
// shows its work on a Prometheus page, as vLLM and SGLang do.
package scrape

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/engines/openai"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// pageLife is how long Status trusts what the last page showed. Each request
// is a line in the server's log.
const pageLife = 30 * time.Second

// Dialect is what one engine's page holds, and what that means.
type Dialect struct {
	// Prefix begins every name. Names are those of the series to read, without it.
	Prefix string
	Names  []string
	// VersionPaths are tried in turn for JSON that has a "version".
	VersionPaths []string
	// NoMetrics tells the user how to get the page.
	NoMetrics string
	// Activity reads one model's part of a page.
	Activity func(model string, page Page) sample.Activity
	// Asleep may be nil for an engine that does not tell.
	Asleep func(Page) bool
}

type watcher struct {
	Dialect
	client *engines.Client
	// version is nil until it was asked for in this run of the server.
	version *string

	mu      sync.Mutex
	several bool
	page    Page
	read    time.Time
}

// Watch returns a reader for one server.
func (d Dialect) Watch(c *engines.Client) engines.Watcher { return &watcher{Dialect: d, client: c} }

func (w *watcher) Status(ctx context.Context) (sample.Status, error) {
	cards, err := openai.Cards(ctx, w.client)
	var page Page
	var pageErr error
	if err == nil || engines.Denied(err) {
		page, pageErr = w.recent(ctx)
	}
	var notes []sample.Note
	// A key does not guard /metrics, which also names the model.
	if engines.Denied(err) && len(page) > 0 {
		notes = append(notes, sample.Note{Code: sample.NoteNeedsKey, Message: "It can be watched, but for a sweep it " + w.client.Explain(err) + "."})
		cards, err = page.cards(), nil
	}
	if err != nil {
		w.version = nil
		w.keep(nil, time.Time{})
		return sample.Status{}, err
	}
	switch {
	case pageErr != nil:
		notes = append(notes, sample.Note{Code: sample.NoteNoMetrics, Message: "Its /metrics cannot be read: " + w.client.Explain(pageErr) + "."})
	case len(page) == 0:
		notes = append(notes, sample.Note{Code: sample.NoteNoMetrics, Message: w.NoMetrics})
	}
	models := served(cards)
	for i := range models {
		models[i].Metered, models[i].Notes = len(page) > 0, notes
	}
	status := sample.Status{Health: sample.Ready, Version: w.askVersion(ctx), Models: models, Several: len(models) > 1}
	if w.asleep(page) {
		status.Health = sample.Sleeping
		for i := range models {
			models[i].Health = sample.Sleeping
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.several = status.Several
	return status, nil
}

// served leaves out aliases and LoRA adapters, which run on the same weights.
func served(cards []openai.Card) (models []sample.Model) {
	for i, card := range cards[:min(len(cards), engines.MaxModels)] {
		alias := slices.ContainsFunc(cards[:i], func(c openai.Card) bool {
			sameWeights := c.Root != "" && c.Root == card.Root
			return c.ID == card.ID || sameWeights
		})
		if alias || card.Parent != "" {
			continue
		}
		models = append(models, sample.Model{Name: text.Clean(card.ID), Health: sample.Ready, File: GGUF(card.Root), Context: card.Context})
	}
	return models
}

// GGUF is the path of a model if that is a GGUF file, and empty for a folder or a hub's name.
func GGUF(model string) string {
	if strings.HasSuffix(model, ".gguf") {
		return model
	}
	return ""
}

func (p Page) cards() (cards []openai.Card) {
	var names []string
	for _, series := range p {
		for _, point := range series {
			if name := point.Label("model_name"); name != "" {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		cards = append(cards, openai.Card{ID: name})
	}
	return cards
}

func (w *watcher) asleep(page Page) bool { return w.Asleep != nil && w.Asleep(page) }

// recent is the last page, which Activity keeps fresh while the server is awake.
func (w *watcher) recent(ctx context.Context) (Page, error) {
	w.mu.Lock()
	page, read := w.page, w.read
	w.mu.Unlock()
	if time.Since(read) < pageLife && !w.asleep(page) {
		return page, nil
	}
	page, err := w.Read(ctx, w.client)
	if err != nil && !engines.Absent(err) {
		return nil, err
	}
	w.keep(page, time.Now())
	return page, nil
}

func (w *watcher) keep(page Page, read time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.page, w.read = page, read
}

func (w *watcher) askVersion(ctx context.Context) string {
	if w.version != nil {
		return *w.version
	}
	// SGLang asks its schedulers, and a hung one must not cost the status.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	w.version = new("")
	for _, path := range w.VersionPaths {
		reply, err := engines.Get[struct {
			Version string `json:"version"`
		}](ctx, w.client, path)
		*w.version = text.Clean(reply.Version)
		if !engines.Absent(err) {
			break
		}
	}
	return *w.version
}

func (w *watcher) Activity(ctx context.Context, model string) (sample.Activity, error) {
	page, err := w.Read(ctx, w.client)
	if err != nil {
		// Status then finds out whether the page has gone.
		w.keep(nil, time.Time{})
		return sample.Activity{}, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.page, w.read = page, time.Now()
	if w.several {
		page = page.Of(model)
	}
	return w.Dialect.Activity(model, page), nil
}
