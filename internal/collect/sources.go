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
	if worker.Launch.Meter == engines.MeterSegments {
		connections := func() ([]probe.Socket, error) { return probe.Connections(worker.Launch.Port) }
		if _, err := connections(); errors.Is(err, errors.ErrUnsupported) {
			return nil, errors.New("before Ollama 0.30, that takes Linux")
		}
		return &segments{connections: connections, instance: worker.Instance()}, nil
	}
	return newWorkerServer(worker, engines.Endpoint{}), nil
}

func newWorkerServer(worker *discover.Process, at engines.Endpoint) source {
	at.URL = worker.FlagURL()
	client := engines.NewClient(at)
	return &workerServer{watched: watched{watcher: worker.Engine.Watch(client), client: client}, instance: worker.Instance(), sleeps: worker.Launch.SleepAfter > 0}
}

// watched asks an engine's watcher.
type watched struct {
	watcher engines.Watcher
	client  *engines.Client
	model   string
}

func (w watched) read(ctx context.Context, _ float64) sample.Activity {
	a, err := w.watcher.Activity(ctx, w.model)
	if err != nil {
		return sample.Activity{Problem: w.client.Explain(err)}
	}
	return a
}

// workerServer is a worker that is a server of one model in its own right.
type workerServer struct {
	watched
	instance string
	// sleeps is set for one that stirs as it falls asleep, and that a reading would wake.
	sleeps bool
}

func (w *workerServer) read(ctx context.Context, load float64) sample.Activity {
	if w.model == "" || w.sleeps {
		status, err := w.watcher.Status(ctx)
		if err != nil {
			return sample.Activity{Problem: w.client.Explain(err)}
		}
		if status.Health == sample.Sleeping {
			return sample.Activity{Quiet: true}
		}
		if status.Health != sample.Ready || len(status.Models) == 0 {
			return sample.Activity{Problem: "its runner is " + string(status.Health)}
		}
		w.model = status.Models[0].Name
	}
	a := w.watched.read(ctx, load)
	// The queue is in the parent, out of the worker's sight.
	a.Instance, a.Queued = w.instance, nil
	return a
}

// segments counts tokens on a worker's sockets, which carry one TCP segment for
// each. Every request, a health check too, also gets one segment that is no token.
type segments struct {
	connections func() ([]probe.Socket, error)
	instance    string
	// tokens holds each open socket's count, and total those of closed ones too.
	tokens map[uint64]int64
	total  float64
}

func (s *segments) read(_ context.Context, load float64) sample.Activity {
	sockets, err := s.connections()
	if err != nil {
		return sample.Activity{Problem: err.Error()}
	}
	var streams int64
	tokens := make(map[uint64]int64, len(sockets))
	for _, socket := range sockets {
		before := s.tokens[socket.Cookie]
		now := max(before, int64(socket.SegmentsSent)-int64(socket.SegmentsReceived))
		if tokens[socket.Cookie] = now; now > before && s.tokens != nil {
			streams++
		}
		s.total += float64(now - before)
	}
	if streams == 0 && load > workingLoad && s.tokens != nil { // at work on a prompt
		streams = 1
	}
	a := sample.Activity{Instance: s.instance, Generated: new(s.total), Estimated: true}
	if s.tokens != nil { // one count cannot tell a running reply from an old one
		a.Running = &streams
	}
	s.tokens = tokens
	return a
}
