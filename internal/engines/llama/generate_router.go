package llama

import (
	"context"
	"errors"
	"slices"

	"llmtop/internal/engines"
)

func (d *driver) Loaded(ctx context.Context) ([]engines.Resident, error) {
	list, err := d.offered(ctx)
	var residents []engines.Resident
	for _, model := range list {
		if model.Status == nil {
			return nil, errors.ErrUnsupported
		}
		if model.Status.Value != "unloaded" {
			residents = append(residents, engines.Resident{Name: model.ID})
		}
	}
	return residents, err
}

func (d *driver) Load(ctx context.Context, r engines.Resident) error {
	return d.route(ctx, "/models/load", r.Name, "loaded", "sleeping")
}

func (d *driver) Unload(ctx context.Context, model string) error {
	return d.route(ctx, "/models/unload", model, "unloaded")
}

// route asks a router for a change, which it makes after it has answered.
func (d *driver) route(ctx context.Context, path, model string, wanted ...string) error {
	asked := false
	return engines.Await(ctx, func() (bool, error) {
		list, err := d.offered(ctx)
		i := slices.IndexFunc(list, func(m offered) bool { return m.ID == model && m.Status != nil })
		switch {
		case err != nil:
			return false, err
		case i < 0:
			return false, &engines.ReplyError{Reason: "the router does not list it"}
		case slices.Contains(wanted, list[i].Status.Value):
			return true, nil
		case asked && list[i].Status.Failed:
			return false, &engines.ReplyError{Reason: "it failed to load"}
		case !asked:
			asked = true
			_, err = engines.Post[struct{}](ctx, d.client, path, struct {
				Model string `json:"model"`
			}{model})
		}
		return false, err
	})
}
