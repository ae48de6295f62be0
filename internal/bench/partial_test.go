package bench

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/test/lab"
)

func TestALongLoadIsSavedAndCountedAsItGoes(t *testing.T) {
	// Forty requests end, every tenth of them badly, and the next is held for good.
	var got atomic.Int64
	target := serve(t, &scripted{reply: func(s stream) {
		if s.MaxTokens != 7 {
			s.whole()
		} else if n := got.Add(1); n > 40 {
			<-s.ctx.Done()
		} else if n%10 == 0 {
			s.WriteHeader(http.StatusInternalServerError)
		} else {
			s.whole()
		}
	}})
	runs := store.At(t.TempDir())
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var onDisk record.Run
	var counts [2]int64
	final, err := Run(ctx, Plan{GenTokens: 7, Load: Load{Users: 1, Duration: time.Hour}}, []Target{target}, runs, func(p Progress) {
		if run, _ := runs.Open("last"); ctx.Err() == nil && len(run.Steps) == 1 && run.Steps[0].Summary.Requests == 40 && p.Done == 40 {
			onDisk, counts = run, [2]int64{p.Done, p.Failed}
			cancel()
		}
	})
	if err != nil || len(onDisk.Steps) != 1 || counts != [2]int64{40, 4} {
		t.Fatalf("%v; progress counted %v, and the file held %s", err, counts, lab.JSON(onDisk.Outline()))
	}
	if step := onDisk.Steps[0]; onDisk.Status != record.Running || step.Model != "m" || len(step.Requests) != 40 || step.Summary.Failed != 4 ||
		step.Summary.ThroughputTokS != nil || !noted(step.Notes, "cut_short") || len(final.Steps) != 1 || !noted(final.Steps[0].Notes, "cut_short") {
		t.Errorf("saved %s\nended as %s", lab.JSON(onDisk.Outline()), lab.JSON(final.Outline()))
	}
}
