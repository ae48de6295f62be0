package requests

import (
	"testing"
	"time"

	"llmtop/internal/sample"
)

func TestRequestServedOutOfTurnIsNoRestart(t *testing.T) {
	for _, c := range []struct {
		before, now int64
		restarted   bool
	}{{2735, 2734, false}, {2, 0, false}, {9000, 8700, false}, {2735, 0, true}, {2735, 300, true}, {40, 0, true}} {
		var tracker Tracker
		tracker.Read(&sample.Activity{Slots: []sample.Slot{{Task: &c.before}}}, time.Second)
		if got := tracker.Read(&sample.Activity{Slots: []sample.Slot{{Task: &c.now}}}, 2*time.Second); got != c.restarted {
			t.Errorf("task %d after %d: restarted is %v", c.now, c.before, got)
		}
	}
}
