package bench

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/bench/store"
	"llmtop/internal/engines"
	"llmtop/internal/engines/openai"
	"llmtop/internal/pause"
	"llmtop/test/lab"
)

// simulated is a server with no socket, so that it can run on synctest's clock
// and its figures are the same on every machine.
type simulated struct {
	openai.Engine
	slots   chan struct{}
	byToken time.Duration
	// refuse may be nil.
	refuse func(engines.Request) error
}

func simulate(slots int, byToken time.Duration) *simulated {
	return &simulated{slots: make(chan struct{}, slots), byToken: byToken}
}

func (s *simulated) target() Target {
	return NewTarget("here/1", s, engines.Endpoint{URL: "http://127.0.0.1:1"})
}

func (s *simulated) Drive(*engines.Client) engines.Driver { return s }
func (*simulated) Watch(*engines.Client) engines.Watcher  { return nil }

func (*simulated) Models(context.Context) ([]engines.Offer, error) {
	return []engines.Offer{{Name: "slow"}, {Name: "fast"}}, nil
}

func (*simulated) Describe(context.Context, string) (engines.Facts, error) {
	return engines.Facts{}, nil
}

func (s *simulated) Stream(ctx context.Context, r engines.Request, token func()) (engines.Reply, error) {
	if s.refuse != nil {
		if err := s.refuse(r); err != nil {
			return engines.Reply{}, err
		}
	}
	s.slots <- struct{}{}
	defer func() { <-s.slots }()
	byToken := s.byToken
	if r.Model == "fast" {
		byToken /= 4
	}
	for range r.MaxTokens {
		if !pause.For(ctx, byToken) {
			return engines.Reply{}, ctx.Err()
		}
		token()
	}
	return engines.Reply{PromptTokens: new(int64(len(r.Prompt)/6 + 1)), GenTokens: &r.MaxTokens, Finish: "length"}, nil
}

func TestQuickStopsWhereThroughputFlattens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := sweep(t, Plan{}, simulate(2, 2*time.Millisecond).target())
		want := "One user gets 500 tok/s once a reply has begun. With prompt time included that is 500 tok/s in all. " +
			"Peak throughput, counted that way, is 1000 tok/s, with 2 users. Past 2 users, throughput gains under 10%."
		if len(run.Steps) != 3 || run.Setups[0].Verdict.Message != want {
			t.Errorf("got %s", lab.JSON(run.Outline()))
		}
	})
}

func TestQuickKeepsToItsTimeOnSlowHardware(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := sweep(t, Plan{}, simulate(1, time.Second).target())
		if took := run.Ended.Sub(run.Steps[0].Requests[0].Started); took > 30*time.Second || run.Status != record.Done || !noted(run.Limitations, "out_of_time") {
			t.Errorf("after %s: %s", took, lab.JSON(run.Outline()))
		}
	})
}

func TestTheFasterModelIsRankedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := sweep(t, Plan{Preset: "models"}, simulate(1, 40*time.Millisecond).target()).Ranking
		if got[0].Model != "fast" || math.Abs(*got[0].DecodeTokS-100) > 1e-6 || math.Abs(*got[1].Score-25) > 1e-6 {
			t.Errorf("got %s", lab.JSON(got))
		}
	})
}

func TestAQueueIsLatencyAndNotSlowGeneration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sum := sweep(t, Plan{Concurrency: []int64{4}, GenTokens: 100, Repeat: 1}, simulate(1, 10*time.Millisecond).target()).Steps[0].Summary
		if math.Abs(*sum.DecodeTokS.Mean-100) > 1e-6 || *sum.ThroughputTokS != 100 || *sum.TTFTMs.P50 != 1010 || *sum.TTFTMs.P99 != 3010 {
			t.Errorf("got %s", lab.JSON(sum))
		}
	})
}

func TestSlowStreamIsNotAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if run := sweep(t, Plan{GenTokens: 30, Repeat: 1, Timeout: time.Second}, simulate(1, 900*time.Millisecond).target()); run.Status != record.Done {
			t.Errorf("got %s", lab.JSON(run))
		}
	})
}

func TestALoadByTheClockFinishesWhatItBegan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := sweep(t, Plan{GenTokens: 7, Load: Load{Users: 2, Duration: 10 * time.Second}}, simulate(2, time.Second).target())
		if step := run.Steps[0]; run.Status != record.Done || step.Summary.Cut != 4 || *step.WallMs != 14_000 {
			t.Errorf("%s: %s", run.Status, lab.JSON(step.Summary))
		}
	})
}

func TestALoadThatGaveUpSaysSoAlsoAfterALateSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := simulate(1, time.Second)
		var asked atomic.Int64
		server.refuse = func(r engines.Request) error {
			if r.MaxTokens == 60 && asked.Add(1) > 1 {
				return errors.New("full")
			}
			return nil
		}
		run := sweep(t, Plan{GenTokens: 60, Load: Load{Users: 2, Duration: time.Hour}}, server.target())
		if run.Steps[0].Summary.Cut != 1 || !noted(run.Limitations, "ended_early") || !strings.Contains(*run.Error, "100 of 101") {
			t.Errorf("got %s", lab.JSON(run.Outline()))
		}
	})
}

func TestARateThatTheServerCannotKeepUpWithIsNamed(t *testing.T) {
	for rate, want := range map[float64]string{0.5: "load", 30: "overloaded"} {
		synctest.Test(t, func(t *testing.T) {
			run := sweep(t, Plan{GenTokens: 25, Load: Load{Rate: rate, Requests: 100}}, simulate(1, 10*time.Millisecond).target())
			if got := run.Setups[0].Verdict; string(got.Code) != want || rate == 30 && !strings.Contains(got.Message, "finished 3.9") && !strings.Contains(got.Message, "finished 4.0") {
				t.Errorf("at %g a second: %v", rate, got)
			}
		})
	}
}

func TestTheVerdictOfACancelledSweepSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The first step takes 3 s, and the second 6 s.
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		plan := Plan{Concurrency: []int64{1, 2}, GenTokens: 100}
		run, _ := Run(ctx, plan, []Target{simulate(1, 10*time.Millisecond).target()}, store.At(t.TempDir()), nil)
		if got := run.Setups[0].Verdict; got == nil || got.Message != "The sweep was cut short. One user gets 100 tok/s." {
			t.Errorf("got %v", got)
		}
	})
}
