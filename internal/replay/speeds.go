package replay

import (
	"context"
	"slices"
	"time"

	"llmtop/internal/monitor/usual"
)

// Speeds gathers the replies that still tell of a model's usual speed. It reads
// the newest files first, and gives what it has when ctx ends.
func (r *Recording) Speeds(ctx context.Context, now time.Time) usual.Record {
	var parts []usual.Record
	for i := len(r.files) - 1; i >= 0 && ctx.Err() == nil; i-- {
		if r.reaches(i, now.Add(-usual.KeepFor)) {
			parts = append(parts, r.digest(ctx, i, withoutLedger).Speeds)
		}
	}
	var all usual.Record
	for _, part := range slices.Backward(parts) {
		all.Merge(part)
	}
	return all
}
