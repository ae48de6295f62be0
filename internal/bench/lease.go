package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"llmtop/internal/engines"
)

// lease remembers what a server held before a sweep, to put it back.
type lease struct {
	loader engines.Loader
	taken  time.Time
	before []engines.Resident
	// used are the models that the sweep asked for.
	used []string
}

// takeStock learns what the server holds, and takes a lease where that can be put back.
func (s *server) takeStock(ctx context.Context) error {
	holder, ok := s.driver.(engines.Holder)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	held, err := holder.Loaded(ctx)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	} else if err != nil {
		return err
	}
	s.held = held
	if loader, ok := holder.(engines.Loader); ok {
		s.lease = &lease{loader: loader, taken: time.Now(), before: held}
	}
	return nil
}

func find(residents []engines.Resident, model string) engines.Resident {
	if i := slices.IndexFunc(residents, func(r engines.Resident) bool { return r.Name == model }); i >= 0 {
		return residents[i]
	}
	return engines.Resident{}
}

// resident is how a model was held before the sweep; zero if it was not.
func (l *lease) resident(model string) engines.Resident { return find(l.before, model) }

// clear unloads everything, so that a model is measured with the memory to itself.
func (l *lease) clear(ctx context.Context) error {
	loaded, err := l.loader.Loaded(ctx)
	for _, r := range loaded {
		if l.resident(r.Name).Name == "" && !slices.Contains(l.used, r.Name) {
			l.before = append(l.before, r) // someone else has loaded it since
		}
		err = errors.Join(err, l.loader.Unload(ctx, r.Name))
	}
	return err
}

// restore unloads what the sweep brought in, and loads what it displaced.
func (l *lease) restore(ctx context.Context) error {
	var failed error
	for _, model := range l.used {
		if l.resident(model).Name == "" {
			failed = errors.Join(failed, l.loader.Unload(ctx, model))
		}
	}
	loaded, err := l.loader.Loaded(ctx)
	if err != nil {
		return err
	}
	for _, was := range l.before {
		if find(loaded, was.Name).Name != "" && !slices.Contains(l.used, was.Name) {
			continue
		}
		// One that would have expired meanwhile gets the time that it had left.
		if !was.Expires.IsZero() && time.Until(was.Expires) < time.Second {
			was.Expires = time.Now().Add(max(was.Expires.Sub(l.taken), time.Minute))
		}
		// An expiry runs from the end of a request, so a second one takes the load's time off it.
		for range 2 {
			if err := l.loader.Load(ctx, was); err != nil {
				failed = errors.Join(failed, fmt.Errorf("%s: %w", was.Name, err))
				break
			}
		}
	}
	return failed
}

func (s *server) restore(ctx context.Context) {
	if s.lease == nil || len(s.lease.used) == 0 {
		return
	}
	s.say("putting " + s.target.ID + " back as it was")
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), DefaultTimeout)
	defer cancel()
	var err error
	if len(s.lease.before) > 0 {
		err = s.comeback(ctx)
	}
	if err == nil {
		err = s.lease.restore(ctx)
	}
	if err != nil {
		s.limit("not_restored", "%s could not be put back as it was: %s", s.target.ID, s.target.Client.Explain(err))
	}
}
