package collect

import (
	"context"
	"sync"

	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/probe/netns"
	"llmtop/internal/sample"
)

// packets counts the tokens of all the workers in a network namespace, which needs no rights. Each
// token is one segment from its worker, and one packet more if it is streamed to a client outside.
type packets struct {
	pid, port int
	container *containerwatch.Container
	// advice is how to get a worker that can be asked.
	advice string

	mu   sync.Mutex
	last netns.Traffic
	// mixed is set if the last count held other traffic too.
	mixed bool
}

// take returns the tokens since it was last called. Where other traffic hides them, it says so in a reading.
func (p *packets) take() (tokens int64, failed *sample.Activity) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.last
	now, counted := netns.ReadTraffic(p.pid)
	p.last = now
	if !counted {
		return 0, &sample.Activity{Problem: "its container's traffic is not counted"}
	}
	if before == (netns.Traffic{}) || p.loading() {
		p.mixed = false
		return 0, nil
	}
	loopback := now.Loopback - before.Loopback
	// Each connection from outside also draws two packets with no data.
	outwardData := now.Outward - before.Outward - 2*(now.Accepted-before.Accepted)
	tokens = min(loopback, max(0, now.DataSegments-before.DataSegments-outwardData))

	// A token takes at most a segment and two acknowledgements, and a few requests a few dozen packets.
	const perToken, forRequests, forPolls = 3, 50, 10
	clientInside := loopback > 0 && netns.InnerClient(p.pid, p.port)
	clientJustLeft := p.mixed && loopback > 0
	p.mixed = clientInside || loopback > perToken*tokens+forRequests
	if p.mixed || clientJustLeft {
		problem := "other traffic in its container hides it: run llmtop as root, or " + p.advice
		return 0, &sample.Activity{Missed: loopback > forPolls, Problem: problem}
	}
	return tokens, nil
}

// loading is known from the log. Meanwhile the server asks its worker four times a second, which would pass for tokens.
func (p *packets) loading() bool {
	if p.container == nil {
		return false
	}
	load := p.container.Log.LastLoad()
	return load.Worker && load.Done.IsZero() && !load.Ended
}

// packetShare is one worker's part of the packets: those that were counted while it was at work.
type packetShare struct {
	all       *packets
	generated float64
	running   int64
}

// A worker that takes less of a core has not been generating.
const restingLoad = 0.005

func (s *packetShare) read(_ context.Context, load float64) sample.Activity {
	working := load > restingLoad
	// The round after its work has the last tokens.
	if working || s.running > 0 || !s.all.begun() {
		tokens, failed := s.all.take()
		if failed != nil {
			return *failed
		}
		s.generated += float64(tokens)
		s.running = min(tokens, 1)
	}
	if !working {
		s.running = 0
	}
	return sample.Activity{Estimated: true, Generated: new(s.generated), Running: new(s.running)}
}

// begun reports whether there is a count to go on from.
func (p *packets) begun() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last != (netns.Traffic{})
}
