package session

import (
	"context"
	"io"
	"maps"
	"slices"

	"llmtop/internal/discover"
	"llmtop/internal/remote"
	"llmtop/internal/sample"
)

// nothing is the request, progress or result of a call that has none.
type nothing = struct{}

// Calls are what one end of a link can ask of the other, by name.
type Calls = map[string]remote.Handler

// ServeAgent is the far end of an ssh:// target. more adds calls to the session's own.
func ServeAgent(ctx context.Context, options Options, more func(*Session) Calls, in io.Reader, out io.Writer) error {
	// Two machines whose configs name each other would connect without end.
	options.Targets = slices.DeleteFunc(slices.Clone(options.Targets), func(t discover.Target) bool { return remote.IsTarget(t.URL) })
	ctx, drop := context.WithCancel(ctx)
	defer drop()
	begin := func(hello remote.Hello, emit func(sample.Sample)) (func(context.Context), Calls, error) {
		if CheckInterval(hello.Interval) == nil {
			options.Interval = hello.Interval
		}
		options.BandwidthGBs = hello.BandwidthGBs
		s, err := Open(ctx, options)
		if err != nil {
			return nil, nil, err
		}
		// This session can be the one that collects for others, who must not wait for a slow link.
		backlog := newQueue(maxClientBacklog)
		s.OnSample(func(in sample.Sample) {
			if !backlog.put(in) {
				drop()
			}
		})
		calls := more(s)
		maps.Copy(calls, s.pastCalls(hello.Host))
		maps.Copy(calls, s.actionCalls())
		maps.Copy(calls, s.serverCalls())
		run := func(ctx context.Context) {
			defer s.Start(ctx)()
			backlog.drain(ctx, emit)
		}
		return run, calls, nil
	}
	return remote.Agent{Version: options.Version, Begin: begin}.Serve(ctx, in, out)
}
