package session

import (
	"context"
	"time"

	"llmtop/internal/live"
	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
)

// BusyServers watches this machine for a moment. It names the servers that would disturb a measurement
// of bandwidth, and tells whether any server has a model loaded.
func BusyServers(ctx context.Context, version string) (busy []string, modelLoaded bool, err error) {
	const lookEvery, workingPercent = 300 * time.Millisecond, 50
	watched, err := Open(ctx, Options{Version: version, Interval: lookEvery, Discover: true})
	if err != nil {
		return nil, false, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	snapshots := watched.Subscribe(ctx)
	defer watched.Start(ctx)()
	snapshot, ok := live.Settled(ctx, snapshots)
	if !ok {
		return nil, false, ctx.Err()
	}
	for _, server := range snapshot.Servers {
		modelLoaded = modelLoaded || server.Model != nil
		working := maybe.Value(server.CPUPercent) > workingPercent
		if server.State == monitor.Busy || server.State == monitor.Loading || working {
			busy = append(busy, server.Name)
		}
	}
	return busy, modelLoaded, nil
}
