package ollama

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

// listed is a model in /api/tags or /api/ps.
type listed struct {
	Name    string    `json:"name"`
	Size    int64     `json:"size"`
	VRAM    int64     `json:"size_vram"`
	Context int64     `json:"context_length"`
	Expires time.Time `json:"expires_at"`
	Remote  string    `json:"remote_host"`
	Details struct {
		Quant string `json:"quantization_level"`
	} `json:"details"`
}

func (d *driver) list(ctx context.Context, path string) ([]listed, error) {
	reply, err := engines.Get[struct{ Models []listed }](ctx, d.client, path)
	return reply.Models, err
}

func (d *driver) find(ctx context.Context, path, model string) (listed, bool, error) {
	list, err := d.list(ctx, path)
	if i := slices.IndexFunc(list, func(m listed) bool { return m.Name == model }); i >= 0 {
		return list[i], true, nil
	}
	return listed{}, false, err
}

// imitatedVersion is what Docker Model Runner claims to be. Ollama 0.1.0 had no /api/ps, so it is never met here.
const imitatedVersion = "0.1.0"

// version is empty where the server does not tell.
func (d *driver) version(ctx context.Context) string {
	reply, _ := engines.Get[struct{ Version string }](ctx, d.client, "/api/version")
	return reply.Version
}

// Models lists the smallest first. A cloud model is Mute: it is not this
// server's to measure, and may be charged for.
func (d *driver) Models(ctx context.Context) ([]engines.Offer, error) {
	if d.version(ctx) == imitatedVersion {
		d.imitation.Store(true)
	}
	list, err := d.list(ctx, "/api/tags")
	slices.SortStableFunc(list, func(a, b listed) int { return cmp.Compare(a.Size, b.Size) })
	var offers []engines.Offer
	for _, model := range list {
		offer := engines.Offer{Name: model.Name, Aliases: []string{strings.TrimSuffix(model.Name, ":latest")}, Mute: model.Remote != ""}
		if !offer.Mute {
			// Where this fails, or is too old to tell, the first request will.
			shown, _ := engines.Post[struct{ Capabilities []string }](ctx, d.client, "/api/show", struct {
				Model string `json:"model"`
			}{model.Name})
			offer.Mute = len(shown.Capabilities) > 0 && !slices.Contains(shown.Capabilities, "completion")
		}
		offers = append(offers, offer)
	}
	return offers, err
}

func (d *driver) Loaded(ctx context.Context) ([]engines.Resident, error) {
	if d.imitation.Load() {
		return nil, errors.ErrUnsupported
	}
	list, err := d.list(ctx, "/api/ps")
	var residents []engines.Resident
	for _, model := range list {
		residents = append(residents, engines.Resident{Name: model.Name, Context: model.Context, Expires: model.Expires, OffGPU: model.VRAM == 0})
	}
	return residents, err
}

func (d *driver) Describe(ctx context.Context, model string) (engines.Facts, error) {
	if d.imitation.Load() {
		return d.plain.Describe(ctx, model)
	}
	// Each parallel request gets num_ctx of its own.
	facts := engines.Facts{OwnContext: true, Limitations: []sample.Note{
		{Code: engines.NoteLengthNotForced, Message: "Ollama cannot force a reply's length, so a reply may stop early"},
	}}
	facts.Version = d.version(ctx)
	stored, ok, _ := d.find(ctx, "/api/tags", model)
	if ok && stored.Size > 0 {
		facts.Bytes, facts.Quant = &stored.Size, stored.Details.Quant
	}
	loaded, _, err := d.find(ctx, "/api/ps", model)
	if loaded.Context > 0 {
		facts.Context = &loaded.Context
	}
	if loaded.Size > 0 {
		facts.GPUShare = new(min(1, float64(loaded.VRAM)/float64(loaded.Size)))
	}
	return facts, err
}
