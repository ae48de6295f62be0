package collect

import "testing"

func TestHungErrandHoldsUpNoRoundAndIsNotRepeated(t *testing.T) {
	var e errand
	hang := make(chan struct{})
	defer close(hang)
	e.run(func() { <-hang })
	e.run(func() { t.Error("a second one started") })
	if !e.underWay.Load() {
		t.Error("the first is not under way")
	}
}
