package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"llmtop/internal/bench/record"
	"llmtop/internal/engines"
	"llmtop/internal/engines/openai"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// prepare checks the plan, and learns what each target offers and holds. It sends
// no load. Its servers are watched until ctx ends.
func prepare(ctx context.Context, plan Plan, targets []Target) ([]*server, error) {
	if err := plan.Validate(); err != nil {
		return nil, err
	}
	var servers []*server
	var offered []string
	missing := slices.Clone(plan.Models)
	for _, target := range targets {
		one := newServer(ctx, plan, target)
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
		found := one.findModels(plan.Models, offers)
		missing = slices.DeleteFunc(missing, func(name string) bool { return slices.Contains(found, name) })
		if len(plan.Models) == 0 {
			if err := one.chooseModels(plan, offers); err != nil {
				return nil, err
			}
		}
		if plan.Context > 0 && !one.lease.tunes() {
			return nil, Usage("%s cannot be told a context length: start it with the one that you want, or try several with --launch and --vary", target.ID)
		}
		servers = append(servers, one)
	}
	if len(missing) > 0 {
		there := cmp.Or(text.Clean(strings.Join(offered, ", ")), "none")
		return nil, Usage("there is no model %q here; there is: %s", text.Clean(missing[0]), there)
	}
	return servers, nil
}

func newServer(ctx context.Context, plan Plan, target Target) *server {
	generator, ok := target.Engine.(engines.Generator)
	if !ok {
		generator = openai.Engine{}
	}
	return &server{target: target, driver: generator.Drive(target.Client), view: watch(ctx, target), timeout: plan.Patience()}
}

// findModels takes those of the named models that the server has, and returns their names as given.
func (s *server) findModels(names []string, offers []engines.Offer) (found []string) {
	// A server that lists nothing, and loads nothing on request, may take any name.
	takesAny := len(offers) == 0 && s.lease == nil
	for _, name := range names {
		model := name
		listed := slices.IndexFunc(offers, func(o engines.Offer) bool { return o.Name == name || slices.Contains(o.Aliases, name) })
		covered := slices.ContainsFunc(offers, func(o engines.Offer) bool { return o.Covers(name) })
		if listed >= 0 {
			model = offers[listed].Name
		} else if !covered && !takesAny {
			continue
		}
		found = append(found, name)
		if !slices.Contains(s.models, model) {
			s.models = append(s.models, model)
		}
	}
	return found
}

// chooseModels picks all that can generate for a cold preset, and else one: a loaded one if there is any.
func (s *server) chooseModels(plan Plan, offers []engines.Offer) error {
	for _, offer := range offers {
		if !offer.Mute && !offer.Pattern() {
			s.models = append(s.models, offer.Name)
		}
	}
	pattern := slices.IndexFunc(offers, engines.Offer.Pattern)
	switch {
	case len(s.models) == 0 && pattern >= 0:
		return Usage("%s lists only patterns, such as %s: name a model with --model", s.target.ID, text.Clean(offers[pattern].Name))
	case len(s.models) == 0:
		return fmt.Errorf("%s lists no model that can generate: add one, or name it with --model", s.target.ID)
	case plan.cold():
		return nil
	}
	i := slices.IndexFunc(s.models, s.holds)
	s.guessed = i < 0 && len(s.models) > 1
	s.models = []string{s.models[max(i, 0)]}
	return nil
}

// holds reports whether a model was loaded when the sweep was planned.
func (s *server) holds(model string) bool {
	if s.lease != nil {
		return s.lease.found(model) != nil
	}
	return s.view.entry(savedName(model)).Model != nil
}

// questions are what a person should agree to before the server is swept.
func (s *server) questions(plan Plan) []sample.Note {
	var asked []sample.Note
	if s.view.busy() {
		asked = append(asked, note(record.NoteOtherTraffic,
			"%s is serving other requests. A sweep will slow them, and they will lower its figures.", s.target.ID))
	}
	if s.lease == nil || len(s.lease.before) == 0 || len(s.models) == 0 {
		return asked
	}
	var held, hidden []string
	evicting := slices.IndexFunc(s.models, func(model string) bool { return s.loads(plan, model) })
	for _, was := range s.lease.before {
		name := text.Clean(was.Name)
		held = append(held, name)
		atRisk := plan.cold() || evicting >= 0 || slices.Contains(s.models, was.Name)
		if was.hidden && atRisk {
			hidden = append(hidden, name)
		}
	}
	switch {
	case plan.cold():
		asked = append(asked, note(record.NoteEviction, "This sweep unloads %s, and puts it back afterwards.", strings.Join(held, ", ")))
	case evicting >= 0 && len(held) == 1 && s.holds(s.models[evicting]):
		asked = append(asked, note(record.NoteEviction, "This sweep reloads %s, and puts it back afterwards.", held[0]))
	case evicting >= 0:
		asked = append(asked, note(record.NoteEviction, "Loading %s may evict %s, which is put back afterwards.",
			text.Clean(s.models[evicting]), strings.Join(held, ", ")))
	}
	if len(hidden) > 0 {
		asked = append(asked, note(record.NoteOptionsHidden,
			"%s does not show the options that %s was loaded with, such as %s. If a client set any, the sweep reloads the model without them, and cannot put them back.",
			s.target.ID, strings.Join(hidden, ", "), hiddenOptions))
	}
	return asked
}

// loads reports whether the plan makes a server with a lease load this model, or load it again.
func (s *server) loads(plan Plan, model string) bool {
	was := s.lease.found(model)
	if was == nil {
		return true
	}
	otherContext := plan.Context > 0 && plan.Context != was.Context
	return otherContext || len(plan.Contexts) > 1
}
