package collect

import (
	"context"
	"errors"
	"sync"

	"llmtop/internal/discover"
	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/probe/netns"
	"llmtop/internal/sample"
)

// This file reads a server, or a runner, whose port lies in a container's own network.

// innerSource picks the best way in that our rights allow.
func (p *poller) innerSource(worker *discover.Process) (source, error) {
	switch {
	case netns.CanEnter(worker.PID) && worker.Launch.Meter == engines.MeterSegments:
		return &segments{instance: worker.Instance(), advice: worker.Launch.BetterMeter, connections: func() (sockets []probe.Socket, err error) {
			err = netns.Do(worker.PID, func() error {
				sockets, err = probe.Connections(worker.Launch.Port)
				return err
			})
			return sockets, err
		}}, nil
	case netns.CanEnter(worker.PID):
		return newWorkerServer(worker, engines.Endpoint{Dial: netns.Dialer(worker.PID)}), nil
	case worker.Launch.Meter == engines.MeterSegments:
		if p.tally == nil {
			p.tally = &tally{read: (&traffic{pid: p.location.Main.PID, port: p.location.InnerPort, advice: worker.Launch.BetterMeter, container: p.location.Container}).read}
		}
	default:
		return nil, errors.New("it is in a container's own network: run llmtop as root, or with access to the container's daemon")
	}
	return &portion{tally: p.tally}, nil
}

// tally counts the work of all of a container's runners together.
type tally struct {
	mu   sync.Mutex
	read func() sample.Activity
	last *sample.Activity
}

// portion is one runner's part of a tally: what was counted while it was at work.
type portion struct {
	*tally
	generated float64
	running   int64
}

// A runner that takes less of a core has not been generating.
const restingLoad = 0.005

func (p *portion) read(_ context.Context, load float64) sample.Activity {
	p.mu.Lock()
	defer p.mu.Unlock()
	a := sample.Activity{Estimated: true, Running: new(int64(0))}
	if load > restingLoad || p.running > 0 || p.last == nil {
		if a = p.tally.read(); a.Problem != "" {
			return a
		}
		if before := p.last; before != nil {
			p.generated += *a.Generated - *before.Generated
		}
		p.last = new(a)
	}
	p.running = *a.Running
	if load <= restingLoad {
		p.running = 0
	}
	a.Generated, a.Running = new(p.generated), new(p.running)
	return a
}

// traffic counts tokens in a whole network namespace, which needs no rights. Each
// is one segment from the runner, and one packet more if it is streamed to a client outside.
type traffic struct {
	pid, port int
	container *containerwatch.Container
	last      netns.Traffic
	total     float64
	hidden    bool
	// advice is how to get a runner that can be asked.
	advice string
}

// loading is known from the log. Meanwhile Ollama asks its runner four times a second, which would pass for tokens.
func (t *traffic) loading() bool {
	if t.container == nil {
		return false
	}
	load := t.container.Log.LastLoad()
	return load.Worker && load.Done.IsZero() && !load.Ended
}

func (t *traffic) read() sample.Activity {
	now, ok := netns.ReadTraffic(t.pid)
	before := t.last
	if t.last = now; !ok {
		return sample.Activity{Problem: "its container's traffic is not counted"}
	}
	inner := now.Loopback - before.Loopback
	// Each connection from outside also draws two packets with no data.
	tokens := min(inner, max(0, now.DataSegments-before.DataSegments-(now.Outward-before.Outward)+2*(now.Accepted-before.Accepted)))
	hidden := inner > 0 && netns.InnerClient(t.pid, t.port) || inner > 3*tokens+50
	switch {
	case before == (netns.Traffic{}), t.loading():
		tokens = 0
	case hidden || t.hidden && inner > 0: // the round in which that client left is mixed too
		t.hidden = hidden
		return sample.Activity{Missed: inner > 10, Problem: "other traffic in its container hides it: run llmtop as root, or " + t.advice}
	}
	t.total, t.hidden = t.total+float64(tokens), false
	return sample.Activity{Estimated: true, Generated: new(t.total), Running: new(min(tokens, 1))}
}
