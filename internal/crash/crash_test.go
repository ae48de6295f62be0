package crash

import (
	"sync/atomic"
	"testing"
)

func TestCleanUpRunsAndThePanicGoesOn(t *testing.T) {
	cleaned := false
	defer Before(func() { cleaned = true })()
	defer func() {
		if cause := recover(); cause != "fault" || !cleaned {
			t.Errorf("cause %v, cleaned %v", cause, cleaned)
		}
	}()
	Guard(func() { panic("fault") })()
}

func TestAGroupWaitsForAll(t *testing.T) {
	var group Group
	var ran atomic.Int64
	for range 10 {
		group.Go(func() { ran.Add(1) })
	}
	group.Wait()
	if ran.Load() != 10 {
		t.Errorf("%d of 10 ran", ran.Load())
	}
}
