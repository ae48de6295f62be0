package bench

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/engines"
	"llmtop/internal/maybe"
)

const hiddenOptions = "num_gpu, num_batch and use_mmap"

// lease remembers what a server held before a sweep, to put it back.
type lease struct {
	loader engines.Loader
	// tuner is the loader, where its models have options; else nil.
	tuner  engines.Tuner
	view   *view
	taken  time.Time
	before []heldModel
	// used are the models that the sweep asked for.
	used []string
}

// heldModel is a model as the sweep found it.
type heldModel struct {
	engines.Resident
	// flags are its runner's. They hold a port, so they differ from one load to the next.
	flags  []string
	runner engines.RunnerOptions
	// hidden is set where it may have options that cannot be read.
	hidden bool
}

// takeStock takes a lease on a server that loads models on request.
func (s *server) takeStock(ctx context.Context) error {
	loader, ok := s.driver.(engines.Loader)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, AskTimeout)
	defer cancel()
	residents, err := loader.Loaded(ctx)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	if err != nil {
		return err
	}
	l := &lease{loader: loader, view: s.view, taken: time.Now()}
	l.tuner, _ = loader.(engines.Tuner)
	for _, r := range residents {
		l.before = append(l.before, l.inspect(ctx, r))
	}
	s.lease = l
	return nil
}

// tunes reports whether requests can say how a model is loaded. The lease may be nil.
func (l *lease) tunes() bool { return l != nil && l.tuner != nil }

// inspect adds to a loaded model what its runner's flags tell.
func (l *lease) inspect(ctx context.Context, r engines.Resident) heldModel {
	held := heldModel{Resident: r}
	if l.tuner == nil {
		return held
	}
	l.view.await(ctx, savedName(r.Name))
	l.view.awaitFlags(ctx, savedName(r.Name))
	held.flags = l.view.runnerFlags(savedName(r.Name))
	options, shown := l.tuner.Options(r, held.flags)
	held.runner, held.hidden = options, !shown
	return held
}

// optionsFor are the options that make a sweep's requests measure a model as it was held, at the given context.
// sure is false where one had to be left to the server.
func (l *lease) optionsFor(ctx context.Context, was heldModel, length int64, cold bool) (options engines.LoadOptions, sure bool) {
	options = was.runner.Shown
	if was.hidden || was.runner.Exact {
		return options, true
	}
	if length > was.Context && maybe.Value(options.GPULayers) > 0 {
		// The server may have chosen these layers itself, and they may not fit beside a larger cache.
		options.GPULayers = nil
		return options, false
	}
	keepsRunner := !cold && length == was.Context && l.stillHolds(ctx, was)
	if !keepsRunner {
		return options, true
	}
	// The server reloads the model unless a request names the same options as the one that loaded it.
	// The log does not say which those were, so the likeliest are sent, and corrected by what the runner then shows.
	terms := was.Resident
	terms.Options = was.runner.Asked
	if err := l.load(ctx, terms); err != nil {
		return options, true
	}
	l.view.catchUp(ctx)
	got := l.inspect(ctx, was.Resident)
	return terms.Options.Toward(options, got.runner.Shown), true
}

// stillHolds reports whether a model has the runner that it was found with.
func (l *lease) stillHolds(ctx context.Context, was heldModel) bool {
	now, _ := l.current(ctx, was.Name) // an error counts as not held
	return now != nil && now.Context == was.Context && slices.Equal(l.view.runnerFlags(savedName(was.Name)), was.flags)
}

// found is how a model was held before the sweep; nil if it was not.
func (l *lease) found(model string) *heldModel {
	i := slices.IndexFunc(l.before, func(held heldModel) bool { return held.Name == model })
	if i < 0 {
		return nil
	}
	return &l.before[i]
}

// current is how a model is held now; nil if it is not.
func (l *lease) current(ctx context.Context, model string) (*engines.Resident, error) {
	loaded, err := l.loader.Loaded(ctx)
	i := slices.IndexFunc(loaded, func(r engines.Resident) bool { return r.Name == model })
	if i < 0 {
		return nil, err
	}
	return &loaded[i], nil
}

// use says that the sweep is about to ask for a model.
func (l *lease) use(model string) {
	if !slices.Contains(l.used, model) {
		l.used = append(l.used, model)
	}
}

// clear unloads everything, so that a model is measured with the memory to itself.
func (l *lease) clear(ctx context.Context) error {
	loaded, err := l.loader.Loaded(ctx)
	for _, r := range loaded {
		loadedSince := l.found(r.Name) == nil && !slices.Contains(l.used, r.Name)
		if loadedSince {
			l.before = append(l.before, l.inspect(ctx, r))
		}
		err = errors.Join(err, l.loader.Unload(ctx, r.Name))
	}
	return err
}

// restore leaves a server's models as they were found, within the plan's timeout.
func (s *server) restore(ctx context.Context, out *Recorder) {
	if s.lease == nil || len(s.lease.used) == 0 {
		return
	}
	out.Progress.restoring(true)
	defer out.Progress.restoring(false)
	out.Progress.Say("putting back the models of " + s.target.ID)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.timeout)
	defer cancel()
	var err error
	if len(s.lease.before) > 0 {
		err = s.comeback(ctx, out.Progress)
	}
	if err == nil {
		err = s.lease.restore(ctx, func(model string) {
			out.Limit(record.NoteOptionsHidden,
				"%s does not show the options that %s was loaded with, such as %s: if a client had set any, the model now runs without them, and so did any step on it",
				s.target.ID, savedName(model), hiddenOptions)
		})
	}
	switch {
	case err != nil && ctx.Err() != nil:
		out.Limit(record.NoteNotRestored, "the models of %s were not all put back within %s, the --timeout", s.target.ID, s.timeout)
	case err != nil:
		out.Limit(record.NoteNotRestored, "the models of %s were not all put back: %s", s.target.ID, s.target.Client.Explain(err))
	}
}

// restore unloads what the sweep brought in, loads what it displaced, and checks the result.
// It calls unchecked for each model that it touched and whose options are hidden.
func (l *lease) restore(ctx context.Context, unchecked func(model string)) error {
	loaded, err := l.loader.Loaded(ctx)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil // it turned out to load models as it likes
	}
	if err != nil {
		return err
	}
	var failed error
	for _, r := range loaded {
		if l.found(r.Name) != nil || !slices.Contains(l.used, r.Name) {
			continue
		}
		// A server that cannot unload evicts it when it needs the room.
		err := l.loader.Unload(ctx, r.Name)
		if !errors.Is(err, errors.ErrUnsupported) {
			failed = errors.Join(failed, err)
		}
	}
	var touched []string
	for _, was := range l.before {
		stayed := slices.ContainsFunc(loaded, func(r engines.Resident) bool { return r.Name == was.Name })
		if stayed && !slices.Contains(l.used, was.Name) {
			continue
		}
		if was.hidden {
			unchecked(was.Name)
		}
		err := l.putBack(ctx, was)
		if err != nil {
			failed = errors.Join(failed, fmt.Errorf("%s: %w", was.Name, err))
			continue
		}
		touched = append(touched, was.Name)
	}
	// One that was put back can have evicted another.
	for _, model := range touched {
		now, err := l.current(ctx, model)
		if now == nil && err == nil {
			err = fmt.Errorf("%s did not stay loaded", model)
		}
		failed = errors.Join(failed, err)
	}
	return failed
}

// putBack holds a model on its old terms again.
func (l *lease) putBack(ctx context.Context, was heldModel) error {
	// One that would have expired meanwhile gets the time that it had left.
	if !was.Expires.IsZero() && time.Until(was.Expires) < time.Second {
		was.Expires = time.Now().Add(max(was.Expires.Sub(l.taken), time.Minute))
	}
	terms := was.Resident
	if l.tuner == nil || was.hidden {
		return l.load(ctx, terms)
	}
	terms.Options = was.runner.Asked
	if !was.runner.Exact {
		l.view.catchUp(ctx) // the log may have yet to tell of the sweep's last load
	}
	if l.stillHolds(ctx, was) {
		if was.runner.Exact {
			terms.Options = was.runner.Shown
		}
		return l.load(ctx, terms)
	}
	// A server that is told an option which it had chosen itself reloads the model at the next
	// request that leaves it out. So those options are sent only if it now chooses otherwise.
	const tries = 3
	for range tries {
		got, err := l.reload(ctx, terms, was.runner.CacheTokens)
		if err != nil {
			return err
		}
		asItWas := got.Context == was.Context && !got.hidden && reflect.DeepEqual(got.runner.Shown, was.runner.Shown)
		if asItWas {
			return nil
		}
		next := terms.Options.Toward(was.runner.Shown, got.runner.Shown)
		if reflect.DeepEqual(next, terms.Options) {
			break
		}
		terms.Options = next
	}
	return errors.New("it is loaded, but its runner does not show the options that it had")
}

// reload starts a new runner for a model, and inspects it. The result is hidden if no runner with a cache of that size shows up.
func (l *lease) reload(ctx context.Context, terms engines.Resident, cacheTokens int64) (heldModel, error) {
	name := savedName(terms.Name)
	old := l.view.runnerFlags(name)
	if err := l.loader.Unload(ctx, terms.Name); err != nil {
		return heldModel{}, err
	}
	if err := l.load(ctx, terms); err != nil {
		return heldModel{}, err
	}
	// The monitor can still show the runner before, or only now find one of the sweep's.
	isNew := func(flags []string) bool {
		options, shown := l.tuner.Options(terms, flags)
		return shown && options.CacheTokens == cacheTokens && !slices.Equal(flags, old)
	}
	seen := l.view.awaitRunner(ctx, name, isNew)
	if !seen {
		return heldModel{hidden: true}, nil
	}
	now, err := l.current(ctx, terms.Name)
	if now == nil {
		return heldModel{}, err
	}
	return l.inspect(ctx, *now), nil
}

func (l *lease) load(ctx context.Context, terms engines.Resident) error {
	err := l.loader.Load(ctx, terms)
	if err != nil || terms.Expires.IsZero() {
		return err
	}
	// The server counts the expiry from the end of the request, so the time to load made it late. A second request corrects that.
	return l.loader.Load(ctx, terms)
}
