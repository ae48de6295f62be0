package remote

import (
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/sample"
)

// outage makes the samples of a machine that is out of reach: one that says why, and then ticks, so that
// snapshots go on. The monitor shows the machine as down until its next Start sample.
type outage struct {
	host     string
	interval time.Duration
	emit     func(sample.Sample)
	// mono is that of the machine's last sample.
	mono    time.Duration
	problem string
	stop    chan struct{}
}

func (o *outage) tell(problem string) {
	if problem == o.problem {
		return
	}
	o.end()
	o.problem, o.stop = problem, make(chan struct{})
	o.emit(sample.Sample{Host: o.host, Time: time.Now(), Mono: o.mono, Link: &sample.Link{Problem: problem}})
	crash.Go(func() {
		for {
			select {
			case <-o.stop:
				return
			case now := <-time.After(o.interval):
				o.mono += o.interval
				o.emit(sample.Sample{Host: o.host, Time: now, Mono: o.mono, Tick: &sample.Tick{}})
			}
		}
	})
}

func (o *outage) end() {
	if o.problem != "" {
		o.stop <- struct{}{}
		o.problem = ""
	}
}
