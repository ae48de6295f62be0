package monitor_test

import (
	"slices"
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

func TestServerAtWorkThatHasNotAnsweredIsNotStillIdle(t *testing.T) {
	for cpu, want := range map[time.Duration]monitor.State{0: monitor.Idle, time.Second: monitor.Busy} {
		r := newServerRig()
		r.send(sample.Sample{Usage: &sample.Usage{}})
		r.read(sample.Activity{Slots: []sample.Slot{{}}})
		r.send(sample.Sample{Usage: &sample.Usage{CPU: cpu}})
		r.send(sample.Sample{Asking: &sample.Asking{}})
		r.now += time.Second / 2
		if got := r.tick().State; got != want {
			t.Errorf("after %v of CPU time it is %s, want %s", cpu, got, want)
		}
	}
}

func TestModelWhoseFirstReadingHasTokensIsBusy(t *testing.T) {
	r := newServerRig()
	r.status(sample.Loading)
	r.status(sample.Ready)
	if got := r.read(sample.Activity{Generated: new(36.0), Estimated: true}); got.State != monitor.Busy || got.DecodeTokS != nil {
		t.Errorf("it is %s at %v tok/s", got.State, got.DecodeTokS)
	}
}

func TestTotalFromSlotsAloneIsAnEstimateOnceARequestHasEnded(t *testing.T) {
	r := newServerRig()
	for i, c := range []struct {
		slot      sample.Slot
		estimated bool
	}{
		{sample.Slot{}, false},
		{sample.Slot{Task: new(int64(1)), Busy: true, Decoded: 100}, false},
		{sample.Slot{Task: new(int64(1)), Decoded: 200}, true},
		{sample.Slot{Task: new(int64(9)), Decoded: 20}, true},
	} {
		if got := r.read(sample.Activity{Slots: []sample.Slot{c.slot}}).Estimated; slices.Contains(got, "generated_tokens") != c.estimated {
			t.Errorf("reading %d: the estimates are %q", i, got)
		}
	}
}

// Older builds answer between batches, which can take longer than a round waits.
func TestLateAnswersLeaveNoGap(t *testing.T) {
	r := newServerRig()
	r.read(sample.Activity{Generated: new(0.0)})
	r.read(sample.Activity{Generated: new(40.0)})
	start := r.now - time.Second
	for round := range 6 {
		r.send(sample.Sample{Asking: &sample.Asking{}})
		r.now += 500 * time.Millisecond
		if got := r.tick(); got.State != monitor.Busy || got.DecodeTokS == nil || *got.DecodeTokS != 40 {
			t.Fatalf("round %d: %s at %v tok/s, want busy at 40", round, got.State, got.DecodeTokS)
		}
		r.now -= 750 * time.Millisecond
		r.send(sample.Sample{Activity: &sample.Activity{Generated: new(40 + 40*(r.now-start).Seconds())}})
		r.now += 250 * time.Millisecond
	}
}

func TestServerOfASlowFirstRoundIsNoNewsAndOneThatStartsLaterIsLoading(t *testing.T) {
	for _, firstRound := range []bool{true, false} {
		r := &serverRig{}
		r.send(sample.Sample{Start: &sample.Start{Interval: time.Second}})
		r.now += 5 * time.Second
		if !firstRound {
			r.send(sample.Sample{Tick: &sample.Tick{}})
		}
		r.send(sample.Sample{Found: &sample.Found{Name: "s", Instance: "7"}})
		unanswered := r.tick().State
		r.status(sample.Ready)
		r.tick()
		news := r.count(monitor.WentUp) > 0
		if news == firstRound || (unanswered == monitor.Loading) == firstRound {
			t.Errorf("found in the first round (%v), it is %s, with the events %v", firstRound, unanswered, r.events)
		}
	}
}
