package collect

import (
	"context"
	"net/netip"
	"sync/atomic"

	"llmtop/internal/collect/callers"
	"llmtop/internal/crash"
	"llmtop/internal/discover"
	"llmtop/internal/sample"
)

// callerWatch reads the callers of all servers beside the round, one reading at a time.
type callerWatch struct {
	reader  callers.Reader
	reading atomic.Bool
	// addresses has each URL parsed, and belongs to the round's goroutine.
	addresses map[string]netip.AddrPort
}

// readCallers does nothing while the last reading goes on: finding a caller's process can take a while.
func (c *Collector) readCallers(ctx context.Context, servers []*server, round *crash.Group) {
	w := &c.callers
	if len(servers) == 0 || !w.reading.CompareAndSwap(false, true) {
		return
	}
	list := make([]callers.Server, len(servers))
	for i, s := range servers {
		list[i] = w.portOf(s.key, s.location)
	}
	if len(w.addresses) > 2*len(servers) {
		w.addresses = nil
	}
	round.Go(func() {
		defer w.reading.Store(false)
		w.reader.Read(ctx, list, func(i int, news *sample.Callers) {
			servers[i].noteCallers(news)
			c.tell(servers[i], sample.Sample{Callers: news})
		})
	})
}

// portOf has no port for a server on another machine, or on a unix socket.
func (w *callerWatch) portOf(key string, at discover.Location) callers.Server {
	s := callers.Server{Key: key}
	switch {
	case at.Main != nil:
		s.PID = at.Main.PID
		s.InnerPort = uint16(at.InnerPort)
	case len(at.PIDs) == 1:
		s.PID = at.PIDs[0]
	}
	if at.Endpoint.Dial != nil {
		return s
	}
	address := w.addressOf(at.Endpoint.URL)
	onBridge := false
	if s.InnerPort != 0 {
		onBridge = at.Container == nil || at.Container.Published[at.InnerPort].Port() != address.Port()
	}
	ownProcess := len(at.PIDs) > 0 && !onBridge
	if address.Addr().IsLoopback() || ownProcess {
		s.Outer = address
	}
	return s
}

func (w *callerWatch) addressOf(url string) netip.AddrPort {
	address, parsed := w.addresses[url]
	if parsed {
		return address
	}
	at := discover.AddressOf(url)
	host, err := netip.ParseAddr(at.Host)
	if err != nil { // a name, which is this machine's wherever the server's processes are known
		host = netip.IPv4Unspecified()
	}
	if at.Host == "localhost" {
		host = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	if w.addresses == nil {
		w.addresses = map[string]netip.AddrPort{}
	}
	w.addresses[url] = netip.AddrPortFrom(host, uint16(at.Port))
	return w.addresses[url]
}
