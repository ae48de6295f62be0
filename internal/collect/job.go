package collect

import (
	"sync/atomic"
	"time"

	"llmtop/internal/crash"
)

// job is a round's work that can hang, as a GPU's driver can, or a folder on a network.
type job struct{ underWay atomic.Bool }

// run does nothing while the last work is under way. It returns when this work is done, or after wait.
func (j *job) run(wait time.Duration, work func()) {
	if j.underWay.Swap(true) {
		return
	}
	done := make(chan struct{})
	crash.Go(func() {
		defer close(done)
		defer j.underWay.Store(false)
		work()
	})
	select {
	case <-done:
	case <-time.After(wait):
	}
}
