package llamaswap

import (
	"context"
	"errors"
	"sync"

	"llmtop/internal/crash"
	"llmtop/internal/engines"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

type watcher struct {
	client  *engines.Client
	engines []engines.Engine
	// version is nil until it was asked for in this run of the server.
	version *string
	list    activityList

	mu       sync.Mutex
	backends map[string]*backend
}

// Watch returns a reader for one server.
func (e Engine) Watch(c *engines.Client) engines.Watcher {
	return &watcher{client: c, engines: e.Backends}
}

func (w *watcher) Status(ctx context.Context) (sample.Status, error) {
	processes, err := running(ctx, w.client)
	if err != nil {
		w.version, w.list = nil, activityList{}
		return sample.Status{}, err
	}
	if w.version == nil {
		reply, _ := engines.Get[struct { // old releases do not tell
			Version string `json:"version"`
		}](ctx, w.client, "/api/version")
		if reply.Version == "0" { // built without one
			reply.Version = ""
		}
		w.version = new(text.Clean(reply.Version))
	}
	backends := w.follow(processes)
	models := make([]sample.Model, len(backends))
	var asked crash.Group
	for i, b := range backends {
		asked.Go(func() {
			models[i] = b.status(ctx)
		})
	}
	asked.Wait()
	return sample.Status{Health: sample.Ready, Version: *w.version, Models: models, Several: true}, nil
}

// follow keeps what is known of each backend that still runs as it did.
func (w *watcher) follow(processes []process) (list []*backend) {
	w.mu.Lock()
	defer w.mu.Unlock()
	known := w.backends
	w.backends = map[string]*backend{}
	for _, p := range processes[:min(len(processes), engines.MaxModels)] {
		p.Model = text.Clean(p.Model)
		runs := p.State == "ready" || p.State == "starting"
		if !runs || w.backends[p.Model] != nil {
			continue
		}
		b := known[p.Model]
		if b == nil || b.process != p {
			b = newBackend(p, w.client.Endpoint, w.engines)
		}
		w.backends[p.Model] = b
		list = append(list, b)
	}
	return list
}

func (w *watcher) Activity(ctx context.Context, model string) (sample.Activity, error) {
	w.mu.Lock()
	b := w.backends[model]
	w.mu.Unlock()
	if b == nil {
		return sample.Activity{}, errors.New("the model was unloaded")
	}
	return b.activity(ctx)
}
