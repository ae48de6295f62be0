package ollama

import (
	"context"
	"errors"
	"strings"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// running is /api/ps.
type running struct {
	Models []runningModel `json:"models"`
}

type runningModel struct {
	Name    string    `json:"name"`
	Digest  string    `json:"digest"`
	Size    int64     `json:"size"`
	VRAM    int64     `json:"size_vram"`
	Context int64     `json:"context_length"`
	Expires time.Time `json:"expires_at"`
	Details struct {
		Quant string `json:"quantization_level"`
	} `json:"details"`
}

// Each call adds a line to Ollama's log, so what cannot change is asked once.
type watcher struct {
	client  *engines.Client
	version *string
	// blobs holds the weights' path for each loaded digest.
	blobs map[string]string
}

// Watch implements engines.Engine.
func (Engine) Watch(c *engines.Client) engines.Watcher { return &watcher{client: c} }

func (w *watcher) Status(ctx context.Context) (sample.Status, error) {
	list, err := engines.Get[running](ctx, w.client, "/api/ps")
	if err != nil {
		w.version = nil
		return sample.Status{}, err
	}
	if w.version == nil {
		w.version = new(w.readVersion(ctx))
	}
	status := sample.Status{Health: sample.Ready, Version: *w.version, Several: true}
	blobs := map[string]string{}
	for _, m := range list.Models[:min(len(list.Models), engines.MaxModels)] {
		blob, known := w.blobs[m.Digest]
		if !known {
			blob = w.readBlob(ctx, m.Name)
		}
		if ctx.Err() == nil {
			blobs[m.Digest] = blob
		}
		status.Models = append(status.Models, m.reading(blob))
	}
	w.blobs = blobs
	return status, nil
}

func (m runningModel) reading(blob string) sample.Model {
	model := sample.Model{Name: text.Clean(m.Name), Health: sample.Ready, Quant: text.Clean(m.Details.Quant), File: blob}
	if model.Quant == "unknown" {
		model.Quant = ""
	}
	if m.Size > 0 {
		model.LoadedBytes, model.VRAMBytes = &m.Size, new(min(max(m.VRAM, 0), m.Size))
	}
	if m.Context > 0 {
		model.Context = &m.Context
	}
	// A model that is kept for ever expires in three centuries.
	left := time.Until(m.Expires)
	if left > -time.Hour && left < 10*365*24*time.Hour {
		model.Expires = m.Expires.UTC().Truncate(time.Second)
	}
	return model
}

func (w *watcher) readVersion(ctx context.Context) string {
	reply, _ := engines.Get[struct {
		Version string `json:"version"`
	}](ctx, w.client, "/api/version")
	if reply.Version == "0.0.0" { // built from source
		return ""
	}
	return text.Clean(reply.Version)
}

// readBlob finds the file that the model's runner names on its command line.
func (w *watcher) readBlob(ctx context.Context, model string) string {
	reply, _ := engines.Post[struct {
		Modelfile string `json:"modelfile"`
	}](ctx, w.client, "/api/show", struct {
		Model string `json:"model"`
	}{model})
	for line := range strings.Lines(reply.Modelfile) {
		if blob, ok := strings.CutPrefix(line, "FROM "); ok {
			return strings.Clone(strings.TrimSpace(blob))
		}
	}
	return ""
}

// Activity is never asked for: Ollama tells nothing of it, only its runners do.
func (*watcher) Activity(context.Context, string) (sample.Activity, error) {
	return sample.Activity{}, errors.ErrUnsupported
}
