package collect

import (
	"errors"

	"llmtop/internal/discover"
	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/probe/netns"
)

// innerSource reads a worker whose port lies in a container's own network, in the best way that our rights allow.
func (p *poller) innerSource(worker *discover.Process) (source, error) {
	canEnter := netns.CanEnter(worker.PID)
	bySegments := worker.Launch.Meter == engines.MeterSegments
	switch {
	case canEnter && bySegments:
		connections := func() ([]probe.Socket, error) { return innerConnections(worker) }
		return &segments{connections: connections, instance: worker.Instance(), advice: worker.Launch.BetterMeter}, nil
	case canEnter:
		return newWorkerServer(worker, engines.Endpoint{Dial: netns.Dialer(worker.PID)}), nil
	case !bySegments:
		return nil, errors.New("it is in a container's own network, which takes root to enter; access to the container's daemon gives its log")
	}
	if p.packets == nil {
		at := p.location
		p.packets = &packets{pid: at.Main.PID, port: at.InnerPort, container: at.Container, advice: worker.Launch.BetterMeter}
	}
	return &packetShare{all: p.packets}, nil
}

func innerConnections(worker *discover.Process) (sockets []probe.Socket, err error) {
	err = netns.Do(worker.PID, func() error {
		sockets, err = probe.Connections(worker.Launch.Port)
		return err
	})
	return sockets, err
}
