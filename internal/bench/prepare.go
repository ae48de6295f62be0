package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"llmtop/internal/engines"
	"llmtop/internal/engines/openai"
	"llmtop/internal/sample"
)

// prepare learns what each target offers and holds, and sends no load. Its
// servers are watched until ctx ends.
func (s *Sweep) prepare(ctx context.Context, targets []Target) ([]*server, error) {
	var servers []*server
	var offered []string
	missing := slices.Clone(s.plan.Models)
	for _, target := range targets {
		generator, ok := target.Engine.(engines.Generator)
		if !ok {
			generator = openai.Engine{}
		}
		one := &server{Sweep: s, target: target, driver: generator.Drive(target.Client), view: watch(ctx, target)}
		offers, err := one.offers(ctx)
		if err != nil {
			return nil, err
		}
		if err := one.takeStock(ctx); err != nil {
			return nil, one.fault(err)
		}
		for _, offer := range offers {
			offered = append(offered, offer.Name)
		}
		for _, name := range s.plan.Models {
			i := slices.IndexFunc(offers, func(o engines.Offer) bool { return o.Name == name || slices.Contains(o.Aliases, name) })
			switch {
			case i >= 0:
				name = offers[i].Name
			case len(offers) > 0 || one.lease != nil: // a server that lists nothing may take any name
				continue
			}
			if !slices.Contains(one.models, name) {
				one.models = append(one.models, name)
			}
			missing = slices.DeleteFunc(missing, func(m string) bool { return m == name || i >= 0 && slices.Contains(offers[i].Aliases, m) })
		}
		if len(s.plan.Models) == 0 {
			if err := one.chooseModels(offers); err != nil {
				return nil, err
			}
		}
		if s.plan.Context > 0 && target.Engine.Name() != "ollama" {
			return nil, usage("%s cannot be told a context length: only Ollama can", target.ID)
		}
		servers = append(servers, one)
	}
	if len(missing) > 0 {
		return nil, usage("there is no model %q here; there is: %s", sample.Clean(missing[0]), cmp.Or(sample.Clean(strings.Join(offered, ", ")), "none"))
	}
	return servers, nil
}

// chooseModels picks all that can generate for a cold preset, and else one: a loaded one if there is any.
func (s *server) chooseModels(offers []engines.Offer) error {
	for _, offer := range offers {
		if !offer.Mute {
			s.models = append(s.models, offer.Name)
		}
	}
	if len(s.models) == 0 {
		return fmt.Errorf("%s lists no model that can generate: add one, or name it with --model", s.target.ID)
	}
	if s.preset.cold {
		return nil
	}
	i := slices.IndexFunc(s.models, func(name string) bool {
		return find(s.held, name).Name != "" || s.lease == nil && s.view.entry(savedName(name)).Model != nil
	})
	if i < 0 && len(s.models) > 1 {
		s.limit("model_chosen", "%s had no model loaded, so %s was chosen: name another with --model", s.target.ID, savedName(s.models[0]))
	}
	s.models = []string{s.models[max(i, 0)]}
	return nil
}

// questions are what a person should agree to before the server is swept.
func (s *server) questions() []sample.Note {
	var asked []sample.Note
	if s.view.busy() {
		asked = append(asked, note("other_traffic", "%s is serving other requests. A sweep will slow them, and they will lower its figures.", s.target.ID))
	}
	if len(s.held) == 0 {
		return asked
	}
	var names []string
	for _, r := range s.held {
		names = append(names, r.Name)
	}
	held := sample.Clean(strings.Join(names, ", "))
	after := "which is put back afterwards"
	if s.lease == nil {
		after = "which then loads again at its next request"
	} else if s.preset.cold {
		return append(asked, note("eviction", "This sweep unloads %s, and puts it back afterwards.", held))
	}
	for _, model := range s.models {
		if was := find(s.held, model); was.Name == "" || len(s.plan.Contexts) > 1 || s.plan.Context > 0 && s.plan.Context != was.Context {
			return append(asked, note("eviction", "Loading %s may evict %s, %s.", sample.Clean(model), held, after))
		}
	}
	return asked
}
