package session

import (
	"context"
	"fmt"
	"slices"

	"llmtop/internal/monitor"
	"llmtop/internal/remote"
)

// Measure measures the bandwidth of some of a host's GPUs, or with none of its RAM.
// A model that has spilled from those GPUs needs the figure for RAM too.
func (s *Session) Measure(ctx context.Context, host string, gpus []int) (summary string, err error) {
	if link := s.Link(host); link != nil {
		return remote.Call[[]int, struct{}, string](ctx, link, callMeasure, gpus, nil)
	}
	if !s.WatchesHere() || s.host != host {
		return "", fmt.Errorf("%s cannot be measured from here: run llmtop bandwidth on it", host)
	}
	measure := func(ctx context.Context, gpus []int) (string, error) { return hubMeasure.ask(ctx, s.local, gpus) }
	spilled := slices.ContainsFunc(s.Latest().Servers, func(e monitor.Server) bool {
		return e.Host == host && len(gpus) > 0 && slices.Equal(e.GPUs, gpus) && e.GPUShare != nil && *e.GPUShare < 1
	})
	if spilled {
		summary, err = measure(ctx, nil)
		if err != nil {
			return "", err
		}
		summary += "; "
	}
	more, err := measure(ctx, gpus)
	return summary + more, err
}
