package callers

import (
	"net/netip"
	"os"
	"slices"

	"llmtop/internal/probe"
	"llmtop/internal/probe/netns"
)

// This file reads a server that is in a container's own network.

// readInner lists the connections there. Root reads their counters. Anyone else has
// them only for a caller on this machine, from the caller's end.
func (p *port) readInner() (links []link) {
	// With no bridge, as in a rootless container, callers come in through a forwarder at Outer.
	forwarded := !p.bridged && p.Outer.Port() != 0
	if p.InnerPort == 0 || p.innerTCP.Open == 0 || forwarded {
		return nil
	}
	add := func(l link) {
		mayBeCall := l.blind || l.BytesReceived > 0
		if mayBeCall && len(links) < mostLinks {
			l.inner = true
			links = append(links, l)
		}
	}
	err := netns.Do(p.PID, func() error {
		return probe.EachConnection([]uint16{p.InnerPort}, func(s probe.Socket) { add(linkOf(s)) })
	})
	if err == nil {
		return links
	}
	for _, c := range netns.Connections(p.PID) {
		if c.Local.Port() != p.InnerPort {
			continue
		}
		l := link{ends: ends{c.Local, c.Remote}, blind: true}
		if end, found := p.callersEnd(l.ends, true); found {
			l.cookie, l.Traffic, l.poll, l.blind = end.Cookie, end.Mirrored(), linkOf(end).poll, false
		}
		add(l)
	}
	return links
}

// callersEnd finds the other end of a connection in our network.
func (p *port) callersEnd(e ends, inner bool) (probe.Socket, bool) {
	if inner && e.caller.Addr().IsLoopback() { // that is the container's loopback
		return probe.Socket{}, false
	}
	end, found := probe.FindConnection(e.caller, e.server)
	if found || !inner || p.Outer.Port() == 0 {
		return end, found
	}
	// The firewall leads a published port inward, and puts the bridge's address in place of the loopback's.
	for _, address := range []netip.Addr{e.caller.Addr(), netip.AddrFrom4([4]byte{127, 0, 0, 1})} {
		end, found = probe.FindConnection(netip.AddrPortFrom(address, e.caller.Port()), netip.AddrPortFrom(address, p.Outer.Port()))
		if found {
			break
		}
	}
	return end, found
}

// withoutProxied leaves out the connections by which docker-proxy carries on the outer ones.
// Each has brought as many bytes as its outer half, which names the true caller.
func (p *port) withoutProxied(inner, outer []link) (direct []link) {
	if len(inner) == 0 {
		p.proxied = nil
		return nil
	}
	halves := map[uint64]int{}
	for _, l := range outer {
		halves[l.BytesReceived]++
	}
	proxied := map[ends]bool{}
	for _, l := range inner {
		if p.proxied[l.ends] || halves[l.BytesReceived] > 0 {
			halves[l.BytesReceived]--
			proxied[l.ends] = true
			continue
		}
		direct = append(direct, l)
	}
	p.proxied = proxied
	return direct
}

// holdBackProxied keeps quiet, for one reading, about a new connection from this machine whose program was not found.
// A short call through docker-proxy looks so when it ends between the readings of its two halves.
func (p *port) holdBackProxied() {
	if p.Outer.Port() == 0 {
		return
	}
	var ours []netip.Addr
	for _, c := range p.listed {
		unknown := c.inner && c.who.pid == 0
		if !unknown || c.readings > 1 {
			continue
		}
		if ours == nil {
			ours = netns.Addresses(os.Getpid())
		}
		c.unconfirmed = slices.Contains(ours, c.caller.Addr())
	}
}
