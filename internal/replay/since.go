package replay

import (
	"time"

	"llmtop/internal/text"
)

// Since reads a length of time before now, or a moment. It is zero for what names no moment before now.
func Since(raw string, now time.Time) time.Time {
	from, _ := Clock(raw, now)
	if d, err := text.ParseDuration(raw); err == nil {
		from = now.Add(-d)
	}
	if !from.Before(now) {
		return time.Time{}
	}
	return from.Truncate(time.Millisecond)
}
