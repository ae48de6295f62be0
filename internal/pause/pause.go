// Package pause sleeps in a way that a context can end.
package pause

import (
	"context"
	"time"
)

// For reports whether ctx outlasted the pause.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
