package replay

import (
	"context"
	"fmt"
	"io"
	"time"

	"llmtop/internal/history"
)

// Damage checks the files written since a moment, which may be zero, and says what is
// damaged, if anything. A cache outlasts damage to its file, and so hides it from other readers.
func (r *Recording) Damage(ctx context.Context, since time.Time) string {
	var total int64
	var paths []string
	for i, f := range r.files {
		if f.Written.Before(since) || ctx.Err() != nil {
			continue
		}
		_ = r.with(i, func(src io.Reader) error { // it may have been pruned meanwhile
			if n := history.Damage(src); n > 0 {
				total, paths = total+n, append(paths, f.Path)
			}
			return nil
		})
	}
	switch len(paths) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("%d bytes of %s are damaged", total, paths[0])
	}
	return fmt.Sprintf("%d bytes are damaged in %d files, the latest of them %s", total, len(paths), paths[len(paths)-1])
}
