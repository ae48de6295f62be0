package collect

import "testing"

func TestHungJobHoldsUpNoRoundAndIsNotRepeated(t *testing.T) {
	var e job
	hang := make(chan struct{})
	defer close(hang)
	e.run(deviceWait, func() { <-hang })
	e.run(deviceWait, func() { t.Error("a second one started") })
	if !e.underWay.Load() {
		t.Error("the first is not under way")
	}
}
