package llamaswap

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"llmtop/internal/engines"
	"llmtop/internal/engines/openai"
)

// Drive generates through the OpenAI API, by which llama-swap chooses the model to run.
func (Engine) Drive(c *engines.Client) engines.Driver { return driver{openai.Engine{}.Drive(c), c} }

type driver struct {
	engines.Driver
	client *engines.Client
}

func (d driver) Loaded(ctx context.Context) (residents []engines.Resident, err error) {
	processes, err := running(ctx, d.client)
	for _, p := range processes {
		if p.State == "ready" || p.State == "starting" {
			residents = append(residents, engines.Resident{Name: p.Model})
		}
	}
	return residents, err
}

// Load asks for a page of the model's own server, which llama-swap starts for it. That
// generates nothing, so it also suits a model that only embeds.
func (d driver) Load(ctx context.Context, r engines.Resident) error {
	err := d.call(ctx, http.MethodGet, "/upstream/"+escaped(r.Name)+"/health")
	if engines.Code(err) == 0 {
		return err
	}
	// The model's server may lack that page, or a proxy may pass only the OpenAI routes.
	held, err := d.holds(ctx, r.Name)
	if held || err != nil {
		return err
	}
	_, err = d.Stream(ctx, engines.Request{Model: r.Name, Prompt: "Hi", MaxTokens: 1, Trial: true}, func() {})
	return err
}

func (d driver) Unload(ctx context.Context, model string) error {
	err := d.call(ctx, http.MethodPost, "/api/models/unload/"+escaped(model))
	if engines.Absent(err) {
		return errors.ErrUnsupported
	}
	if err != nil {
		return err
	}
	return engines.Await(ctx, func() (bool, error) {
		held, err := d.holds(ctx, model)
		return !held, err
	})
}

func (d driver) holds(ctx context.Context, model string) (bool, error) {
	residents, err := d.Loaded(ctx)
	return slices.ContainsFunc(residents, func(r engines.Resident) bool { return r.Name == model }), err
}

// call makes a request whose reply says nothing.
func (d driver) call(ctx context.Context, method, path string) error {
	resp, err := d.client.Do(ctx, method, path, nil)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// escaped keeps a name's slashes, as llama-swap's routes expect.
func escaped(model string) string { return (&url.URL{Path: model}).EscapedPath() }
