package background

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitGivesUpOnWorkThatHangsAndLaterHasItsResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := Start(func() int {
			time.Sleep(time.Hour)
			return 7
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, ok := job.Wait(ctx); ok {
			t.Error("there is a result after a second")
		}
		time.Sleep(time.Hour)
		if got, ok := job.Wait(ctx); got != 7 || !ok {
			t.Errorf("after an hour: %d, %v", got, ok)
		}
	})
}

func TestWorkThatHangsIsNotStartedAgainAndHoldsUpOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var single Single
		starts, release, began := make(chan struct{}, 10), make(chan struct{}), time.Now()
		work := func() {
			starts <- struct{}{}
			<-release
		}
		for range 3 {
			single.Run(time.Second, work)
		}
		if len(starts) != 1 || time.Since(began) != time.Second {
			t.Errorf("%d starts in %v", len(starts), time.Since(began))
		}
		close(release)
		synctest.Wait()
		single.Run(time.Second, work)
		if len(starts) != 2 {
			t.Errorf("%d starts once the first had ended", len(starts))
		}
	})
}
