package discover

import (
	"cmp"
	"net/netip"
	"slices"

	"llmtop/internal/probe"
)

// locate gives each server's base URL: from its sockets where it listens, else
// from its flags. It is settled once none is a guess.
func locate(mains, all []*Process) (urls []string, settled bool) {
	var listeners []probe.Socket
	var unlisted error
	if slices.ContainsFunc(mains, func(p *Process) bool { return p.url == "" }) {
		listeners, unlisted = probe.Listeners()
		slices.SortFunc(listeners, func(a, b probe.Socket) int { return cmp.Compare(a.Inode, b.Inode) })
	}
	urls, settled = make([]string, len(mains)), true
	for i, p := range mains {
		switch {
		case p.url != "":
		case p.Launch.Socket != "":
			p.url = p.socketURL(p.Launch.Socket)
		case !probe.SameNetwork(p.PID): // found by reach
		case unlisted != nil:
			p.url = unlistedURL(p)
			settled = settled && p.url != ""
		default:
			urls[i] = listedURL(p, listeners, all)
			settled = settled && p.url != ""
		}
		urls[i] = cmp.Or(p.url, urls[i])
	}
	return urls, settled
}

// unlistedURL is for a system that cannot list its sockets. Where releases differ in
// their default port, the process is asked, since another program can hold either.
func unlistedURL(p *Process) string {
	if len(p.Launch.Ports()) < 2 {
		return p.FlagURL()
	}
	open, err := probe.ListeningPorts(p.PID)
	switch {
	case err != nil:
		return p.FlagURL()
	case len(open) == 0 || p.FlagURL() == "":
		return ""
	}
	return p.urlAt(p.Launch.Host, open[0])
}

// listedURL is the best URL so far. Once that is certain, the process keeps it.
func listedURL(p *Process, listeners []probe.Socket, all []*Process) string {
	at, final := listenerOf(p, listeners, all)
	p.seenAt = ""
	if at.IsValid() {
		url := p.urlAt(at.Addr().String(), int(at.Port()))
		p.seenAt = url
		if final {
			p.url, p.listens = url, true
		}
		return url
	}
	// Guess the default port only if the engine has just one, and no other program listens on it.
	ports := p.Launch.Ports()
	free := len(ports) == 1 && !slices.ContainsFunc(listeners, func(s probe.Socket) bool { return int(s.Local.Port()) == ports[0] })
	if p.Launch.Port != 0 || free {
		return p.FlagURL()
	}
	return ""
}

// listenerOf is not final for a socket on a port that nothing told of: a server
// can open one for its workers long before its own.
func listenerOf(p *Process, listeners []probe.Socket, all []*Process) (at netip.AddrPort, final bool) {
	sockets, certain := probe.Owned(p.PID, listeners)
	if !certain {
		// Sockets matched only by user and cgroup include those of its workers and neighbours.
		sockets = slices.DeleteFunc(sockets, func(s probe.Socket) bool {
			port := int(s.Local.Port())
			return port != p.Launch.Port && anotherHas(port, p, all)
		})
	}
	for _, port := range p.Launch.Ports() {
		i := slices.IndexFunc(sockets, func(s probe.Socket) bool { return int(s.Local.Port()) == port })
		if i >= 0 {
			return sockets[i].Local, true
		}
	}
	if p.Launch.Port != 0 || len(sockets) == 0 {
		return netip.AddrPort{}, false
	}
	// Ports are never tried blindly: take one only if there is one for each such server, in the order made.
	if !certain && len(sockets) != countRivals(sockets, all) {
		return netip.AddrPort{}, false
	}
	return sockets[0].Local, !certain
}

func anotherHas(port int, p *Process, all []*Process) bool {
	return slices.ContainsFunc(all, func(other *Process) bool {
		found := other.url != "" && AddressOf(other.url).Port == port
		return other != p && (found || other.Launch.Port == port)
	})
}

// countRivals counts the servers with no known port that any of these sockets could belong to.
func countRivals(sockets []probe.Socket, all []*Process) (rivals int) {
	for _, other := range all {
		told := other.url != "" || other.Launch.Port != 0 || other.Launch.Socket != ""
		if told || other.Launch.Worker {
			continue
		}
		if theirs, _ := probe.Owned(other.PID, sockets); len(theirs) > 0 {
			rivals++
		}
	}
	return rivals
}

// opensNoPortYet holds for a server that is still to listen, as while it downloads its model.
func opensNoPortYet(p *Process) bool {
	if p.Launch.Socket != "" || !probe.SameNetwork(p.PID) {
		return false
	}
	listeners, unlisted := probe.Listeners()
	if unlisted != nil {
		return p.FlagURL() != ""
	}
	sockets, _ := probe.Owned(p.PID, listeners)
	return len(sockets) == 0
}
