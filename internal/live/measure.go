package live

import (
	"context"
	"fmt"
	"slices"

	"llmtop/internal/monitor"
	"llmtop/internal/remote"
)

// Measure measures the bandwidth of some of a host's GPUs, or with none of its RAM.
// A model that has spilled from those GPUs needs the figure for RAM too.
func (l *Loop) Measure(ctx context.Context, host string, gpus []int) (summary string, err error) {
	if link := l.Link(host); link != nil {
		return remote.Call[[]int, struct{}, string](ctx, link, callMeasure, gpus, nil)
	}
	if l.Local == nil || l.Local.Host() != host {
		return "", fmt.Errorf("%s cannot be measured from here: run llmtop bandwidth on it", host)
	}
	measure := l.Local.Measure
	spilled := slices.ContainsFunc(l.Latest().Servers, func(s monitor.Server) bool {
		return s.Host == host && len(gpus) > 0 && slices.Equal(s.GPUs, gpus) && s.GPUShare != nil && *s.GPUShare < 1
	})
	if spilled {
		if summary, err = measure(ctx, nil); err != nil {
			return "", err
		}
		summary += "; "
	}
	more, err := measure(ctx, gpus)
	return summary + more, err
}
