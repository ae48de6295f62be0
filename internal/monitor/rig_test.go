package monitor_test

import (
	"time"

	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

// serverRig feeds one server's samples to a monitor, a second apart.
type serverRig struct {
	monitor monitor.Monitor
	now     time.Duration
	events  []monitor.Event
}

func newServerRig() *serverRig {
	r := &serverRig{}
	r.send(sample.Sample{Start: &sample.Start{Interval: time.Second}})
	r.send(sample.Sample{Found: &sample.Found{Name: "s"}})
	r.status(sample.Ready)
	return r
}

func (r *serverRig) send(s sample.Sample) {
	s.Host, s.Server, s.Mono, s.Time = "h", "8080", r.now, time.Unix(1e9, 0).Add(r.now)
	r.monitor.Apply(s)
}

func (r *serverRig) status(health sample.Health) {
	status := sample.Status{Health: health}
	if health == sample.Ready || health == sample.Sleeping {
		status.Models = []sample.Model{{Name: "m", Health: health, Metered: true}}
	}
	r.send(sample.Sample{Status: &status})
}

func (r *serverRig) tick() monitor.Server {
	r.send(sample.Sample{Tick: &sample.Tick{}})
	s := r.monitor.Tick(time.Unix(1e9, 0).Add(r.now))
	r.events = append(r.events, s.Events...)
	r.now += time.Second
	return s.Servers[0]
}

func (r *serverRig) read(a sample.Activity) monitor.Server {
	r.send(sample.Sample{Activity: &a})
	return r.tick()
}

func (r *serverRig) count(kind monitor.Kind) (n int) {
	for _, e := range r.events {
		if e.Kind == kind {
			n++
		}
	}
	return n
}
