package collect

import (
	"context"
)

// DeviceConfig says how to read GPUs and bandwidths.
type DeviceConfig struct{}

// devices reads the GPUs and the saved bandwidths.
type devices struct{}

// shapes remembers which of a server's models have had their shapes read.
type shapes struct{}

// readDevices runs once a round, on the round's goroutine, where each server's site may be read.
func (c *Collector) readDevices(context.Context, []*server) {}

// readShapes runs on the poller's goroutine, after each status that changed was sent.
func (p *poller) readShapes(context.Context) {}
