package main

import (
	"context"
	"time"
)

// historyDamage is empty where the history since a moment is whole. Its other readers tell when it cannot be opened.
func historyDamage(ctx context.Context, since time.Time) string {
	r, err := openHistory()
	if err != nil {
		return ""
	}
	return r.Damage(ctx, since)
}

func checkDamage(ctx context.Context) []finding {
	damage := historyDamage(ctx, time.Time{})
	if damage == "" {
		return nil
	}
	return []finding{{lacks, "history", damage, []string{"Only the damaged blocks are lost. Unless the machine lost power then, check its disk."}}}
}

func (a *app) warnOfDamage(ctx context.Context, since time.Time) {
	if damage := historyDamage(ctx, since); damage != "" {
		a.warn(damage + ": what they held may be missing here, and is missing in `llmtop replay`")
	}
}
