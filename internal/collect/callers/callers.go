// Package callers reads who is connected to the servers' ports, and how far each
// connection's request has come. It takes the kernel's counters, which need no
// rights, and never sees what is sent.
package callers

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"llmtop/internal/probe"
	"llmtop/internal/sample"
)

// Server is where one server takes connections.
type Server struct {
	Key string
	// Outer is its address in our network. Its port is zero where it has none there.
	Outer netip.AddrPort
	// PID is its main process, or zero where that is not known.
	PID int
	// InnerPort is set where that process listens in a network of its own.
	InnerPort uint16
}

// Reader follows the connections of all servers. It is for one goroutine at a time.
type Reader struct {
	ports map[string]*port
	names namer
	// tcp is our network's counts when its sockets were last known.
	tcp probe.TCP
}

// Read looks once at the connections to all servers, and tells of those whose calls have changed, by their index.
func (r *Reader) Read(ctx context.Context, servers []Server, tell func(server int, news *sample.Callers)) {
	ports := r.follow(servers, tell)
	if len(ports) == 0 {
		return
	}
	ports = r.changed(ports)
	// A proxy's connection inward is made last, so reading it first ensures that its outer half is seen too.
	inner := make([][]link, len(ports))
	for i, p := range ports {
		inner[i] = p.readInner()
	}
	outer, err := readOuter(ports)
	if err != nil {
		return // doctor tells where sockets cannot be listed
	}
	readAt := time.Now()
	for i, p := range ports {
		p.update(append(outer[i], p.withoutProxied(inner[i], outer[i])...), readAt)
	}
	r.names.nameAll(ctx, ports)
	for _, p := range ports {
		p.holdBackProxied()
		news := p.news(time.Now())
		if news != nil {
			tell(p.index, news)
		}
	}
}

// follow keeps what is known of each server that is where it was.
func (r *Reader) follow(servers []Server, tell func(int, *sample.Callers)) []*port {
	if r.ports == nil {
		r.ports = map[string]*port{}
	}
	ports := make([]*port, 0, len(servers))
	for i, s := range servers {
		p := r.ports[s.Key]
		if p == nil || p.Server != s {
			if p != nil && len(p.told) > 0 && !p.samePorts(s) {
				tell(i, &sample.Callers{})
			}
			p = newPort(s, p)
			r.ports[s.Key] = p
		}
		p.index = i
		if s.Outer.Port() != 0 || s.InnerPort != 0 {
			ports = append(ports, p)
		}
	}
	if len(r.ports) > len(servers) {
		for key := range r.ports {
			if !slices.ContainsFunc(servers, func(s Server) bool { return s.Key == key }) {
				delete(r.ports, key)
			}
		}
	}
	return ports
}

// changed picks the ports whose connections can have changed. Listing connections walks
// a table of the kernel's that grows with the machine's memory, so it is left out when possible.
func (r *Reader) changed(ports []*port) (picked []*port) {
	tcp, ok := probe.ReadTCP(0)
	if !ok {
		return nil
	}
	traffic := tcp != r.tcp
	r.tcp = tcp
	now := time.Now()
	var resting []*port
	for _, p := range ports {
		switch p.need(traffic, tcp.Open > 0) {
		case needReading:
			picked = append(picked, p)
		case needBacklog:
			resting = append(resting, p)
		case needNothing:
			p.readAt = now
		}
	}
	if len(picked) > 0 || backlogged(resting) {
		return append(picked, resting...)
	}
	for _, p := range resting {
		p.readAt = now
	}
	return nil
}

// backlogged reports whether a connection waits to be accepted, as on a server that is frozen.
func backlogged(ports []*port) bool {
	if len(ports) == 0 {
		return false
	}
	listeners, _ := probe.Listeners() // with none, none has a backlog
	return slices.ContainsFunc(listeners, func(l probe.Socket) bool {
		return l.Backlog > 0 && slices.ContainsFunc(ports, func(p *port) bool { return p.Outer.Port() == l.Local.Port() })
	})
}

// mostLinks bounds the connections that are followed for one server, and so the memory that a flood takes.
const mostLinks = 2048

// readOuter lists each port's connections in our network, in one request to the kernel.
func readOuter(ports []*port) ([][]link, error) {
	links := make([][]link, len(ports))
	byNumber := map[uint16][]int{}
	var numbers []uint16
	for i, p := range ports {
		p.unfollowed = 0
		number := p.Outer.Port()
		if number == 0 {
			continue
		}
		if byNumber[number] == nil {
			numbers = append(numbers, number)
		}
		byNumber[number] = append(byNumber[number], i)
	}
	if len(numbers) == 0 {
		return links, nil
	}
	err := probe.EachConnection(numbers, func(s probe.Socket) {
		sharing := byNumber[s.Local.Port()]
		if s.BytesReceived == 0 || len(sharing) == 0 {
			return
		}
		// Servers can share a port's number, each on an address of its own. One that
		// listens on every address is known by just one of them.
		exact := slices.IndexFunc(sharing, func(i int) bool { return ports[i].Outer.Addr() == s.Local.Addr() })
		i := sharing[max(exact, 0)]
		l := linkOf(s)
		switch {
		case ports[i].hasRoomFor(l, len(links[i])):
			links[i] = append(links[i], l)
		case l.waits():
			ports[i].unfollowed++
		}
	})
	return links, err
}
