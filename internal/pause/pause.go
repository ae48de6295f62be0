// Package pause sleeps in a way that a context can end.
package pause

import (
	"context"
	"time"
)

// For sleeps for the given time. It returns false if ctx ends first.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
