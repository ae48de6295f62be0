package requests

import (
	"testing"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

func TestTokensFromBeforeAFreshModelsFirstReadingAreInNoRate(t *testing.T) {
	tracker := Tracker{Fresh: true}
	read := func(at time.Duration, tokens int64) {
		tracker.Read(&sample.Activity{Slots: []sample.Slot{{Busy: true, Task: new(int64(0)), Decoded: tokens}}}, at)
	}
	// It makes ten tokens a second.
	read(4*time.Second, 40)
	read(5*time.Second, 50)
	round := tracker.Close(5 * time.Second)
	if speed := maybe.Value(maybe.Value(round.Rates).Decode); speed > 10 || maybe.Value(round.Counts.Generated) != 50 {
		t.Errorf("%v tokens at %v tok/s", maybe.Value(round.Counts.Generated), speed)
	}
	read(6*time.Second, 60)
	if speed := maybe.Value(maybe.Value(tracker.Close(6 * time.Second).Rates).Decode); speed != 10 {
		t.Errorf("the next round has %v tok/s", speed)
	}
}
