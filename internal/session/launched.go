package session

import (
	"context"
	"errors"

	"llmtop/internal/bench"
	"llmtop/internal/discover"
	"llmtop/internal/live"
	"llmtop/internal/monitor"
)

// WatchLaunched watches a server that a sweep started until ctx ends, and returns once it takes requests.
func WatchLaunched(ctx context.Context, options Options, server discover.Target) (bench.Target, error) {
	// A fixed name gives it the same id in every run, whatever its port.
	server.Name = bench.LaunchName
	options.Targets, options.Discover, options.Alone = []discover.Target{server}, false, true
	s, err := Open(ctx, options)
	if err != nil {
		return bench.Target{}, err
	}
	sweeps, err := s.Sweeps()
	if err != nil {
		return bench.Target{}, err
	}
	waiting, done := context.WithCancel(ctx)
	defer done()
	snapshots := s.Subscribe(waiting)
	s.Start(ctx)
	for snapshot, ok := live.Settled(waiting, snapshots); ok; snapshot, ok = <-snapshots {
		for _, e := range snapshot.Servers {
			if e.State == monitor.Unauthorized {
				return bench.Target{}, errors.New("the server wants an API key: set LLMTOP_API_KEY or pass --api-key")
			}
			if e.State == monitor.Loading || e.State == monitor.Down {
				continue
			}
			if targets, err := sweeps.Targets(ctx, []string{e.ID}); err == nil {
				return targets[0], nil
			}
		}
	}
	return bench.Target{}, ctx.Err()
}
