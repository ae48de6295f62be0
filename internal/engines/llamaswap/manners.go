package llamaswap

import (
	"context"
	"errors"

	"llmtop/internal/engines"
)

// Manners implements engines.Delicate: they are those of the model's backend.
func (w *watcher) Manners(model string) engines.Manners {
	w.mu.Lock()
	b := w.backends[model]
	w.mu.Unlock()
	if b == nil {
		return engines.Manners{}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	manners := engines.MannersOf(b.watcher, b.model.Name)
	// A backend whose command says that it sleeps is not asked at all, so only an unknown command leaves a doubt.
	return engines.Manners{Silence: manners.Silence, SilenceEvery: manners.SilenceEvery, KeepsAwake: manners.KeepsAwake && b.launch == nil}
}

// Glance implements engines.Delicate. It is never called, as Manners does not offer it.
func (*watcher) Glance(context.Context, string) (engines.Glance, error) {
	return engines.Glance{}, errors.ErrUnsupported
}
