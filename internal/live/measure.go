package live

import (
	"context"
	"fmt"
)

// Measurer is a source that can measure bandwidth on its host.
type Measurer interface {
	// Host is the name in its samples.
	Host() string
	Measure(ctx context.Context, gpus []int) (summary string, err error)
}

// Measure measures the bandwidth of some of a host's GPUs, or with none of its RAM.
func (l *Loop) Measure(ctx context.Context, host string, gpus []int) (summary string, err error) {
	for _, source := range l.sources {
		if m, ok := source.(Measurer); ok && m.Host() == host {
			return m.Measure(ctx, gpus)
		}
	}
	return "", fmt.Errorf("%s cannot be measured from here: run llmtop bandwidth on it", host)
}
