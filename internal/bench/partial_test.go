package bench

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/internal/engines"
	"llmtop/test/lab"
)

// stuckAfterForty ends forty requests for 7 tokens, every tenth of them badly, and holds the next until ctx ends.
func stuckAfterForty(ctx context.Context) Target {
	server := simulate(1, time.Millisecond)
	var asked atomic.Int64
	server.refuse = func(r engines.Request) error {
		if r.MaxTokens != 7 {
			return nil
		}
		n := asked.Add(1)
		switch {
		case n > 40:
			<-ctx.Done()
			// The sweep's own context ends a moment after this one.
			time.Sleep(time.Millisecond)
			return ctx.Err()
		case n%10 == 0:
			return errors.New("full")
		}
		return nil
	}
	return server.target()
}

func TestALongLoadIsSavedAndCountedAsItGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs := store.At(t.TempDir())
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		var onDisk record.Run
		var counts [2]int64
		plan := Plan{GenTokens: 7, Load: Load{Users: 1, Duration: time.Hour}}
		final, err := Run(ctx, plan, []Target{stuckAfterForty(ctx)}, runs, func(p Progress) {
			run, _ := runs.Open("last")
			if ctx.Err() == nil && len(run.Steps) == 1 && run.Steps[0].Summary.Requests == 40 && p.Done == 40 {
				onDisk, counts = run, [2]int64{p.Done, p.Failed}
				cancel()
			}
		})
		if err != nil || len(onDisk.Steps) != 1 || counts != [2]int64{40, 4} {
			t.Fatalf("%v; progress counted %v, and the file held %s", err, counts, lab.JSON(onDisk.Outline()))
		}
		step := onDisk.Steps[0]
		if onDisk.Status != record.Running || step.Model != "slow" || len(step.Requests) != 40 || step.Summary.Failed != 4 ||
			step.Summary.ThroughputTokS != nil || !noted(step.Notes, "cut_short") || len(final.Steps) != 1 || !noted(final.Steps[0].Notes, "cut_short") {
			t.Errorf("saved %s\nended as %s", lab.JSON(onDisk.Outline()), lab.JSON(final.Outline()))
		}
	})
}
