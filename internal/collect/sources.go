package collect

import (
	"context"
	"errors"

	"llmtop/internal/discover"
	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
)

// sourceFor is the way to read a worker directly.
func (p *poller) sourceFor(worker *discover.Process) (source, error) {
	if !probe.SameNetwork(worker.PID) {
		return p.innerSource(worker)
	}
	if worker.Launch.Meter != engines.MeterSegments {
		return newWorkerServer(worker, engines.Endpoint{}), nil
	}
	connections := func() ([]probe.Socket, error) { return probe.Connections(worker.Launch.Port) }
	_, err := connections()
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, errors.New("that takes Linux, unless you " + worker.Launch.BetterMeter)
	}
	return &segments{connections: connections, instance: worker.Instance(), advice: worker.Launch.BetterMeter}, nil
}

// watched asks an engine's watcher.
type watched struct {
	watcher engines.Watcher
	client  *engines.Client
	model   string
	// err is that of the last reading.
	err error
}

func (w *watched) read(ctx context.Context, _ float64) sample.Activity {
	var a sample.Activity
	a, w.err = w.watcher.Activity(ctx, w.model)
	if w.err != nil {
		return sample.Activity{Problem: w.client.Explain(w.err)}
	}
	return a
}

func (w *watched) failed() bool { return w.err != nil && !nothingListens(w.err) }

func (w *watched) manners() engines.Manners { return engines.MannersOf(w.watcher, w.model) }

func (w *watched) glance(ctx context.Context) (engines.Glance, error) {
	delicate, ok := w.watcher.(engines.Delicate)
	if !ok {
		return engines.Glance{}, errors.ErrUnsupported
	}
	return delicate.Glance(ctx, w.model)
}

// workerServer is a worker that is a server of one model in its own right.
type workerServer struct {
	watched
	instance string
	// sleeps is set for a worker that can fall asleep. Doing so uses some CPU time, and a reading then would wake it.
	sleeps bool
}

// newWorkerServer is for a worker that its server lists as ready, so the port is its own by now.
func newWorkerServer(worker *discover.Process, at engines.Endpoint) source {
	at.URL, at.Key = worker.FlagURL(), worker.OwnKey()
	client := engines.NewClient(at)
	return &workerServer{
		watched:  watched{watcher: worker.Engine.Watch(client), client: client},
		instance: worker.Instance(), sleeps: worker.Launch.SleepAfter > 0,
	}
}

func (w *workerServer) read(ctx context.Context, load float64) sample.Activity {
	if w.model == "" || w.sleeps {
		var status sample.Status
		status, w.err = w.watcher.Status(ctx)
		switch {
		case w.err != nil:
			return sample.Activity{Problem: w.client.Explain(w.err)}
		case status.Health == sample.Sleeping:
			return sample.Activity{Quiet: true}
		case status.Health != sample.Ready || len(status.Models) == 0:
			return sample.Activity{Problem: "its runner is " + string(status.Health)}
		}
		w.model = status.Models[0].Name
	}
	a := w.watched.read(ctx, load)
	// The queue is in the parent, out of the worker's sight.
	a.Instance, a.Queued = w.instance, nil
	return a
}
