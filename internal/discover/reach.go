package discover

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/probe/netns"
	"llmtop/internal/sample"
)

var (
	portOutOfReach = sample.Note{
		Code:    sample.NoteNoPort,
		Message: "Its port is out of reach, so only its processes and its log are read: publish the port, and have it listen on 0.0.0.0.",
	}
	networkOutOfReach = sample.Note{
		Code:    sample.NoteNoPort,
		Message: "It listens where only root can follow, so only its processes and its log are read: run llmtop as root.",
	}
)

// reach finds a way to a server in another network: a published port, the bridge, or its namespace.
func (f *Finder) reach(l *Location) {
	p := l.Main
	launch := p.Launch
	if l.Container != nil && l.Container.Engine == p.Engine { // which has the environment that we may not read
		launch.Port = cmp.Or(launch.Port, l.Container.Launch.Port)
	}
	// Listing a network's sockets takes milliseconds, so the port that it was meant to have is looked for only until it is found.
	if !slices.Contains(launch.Ports(), int(p.inner.Port())) {
		p.inner = innerListener(netns.Listeners(p.PID), launch, l.Workers)
	}
	inner := p.inner
	if !inner.IsValid() {
		f.settled = false
		inner = netip.AddrPortFrom(netip.IPv4Unspecified(), uint16(likelyPort(launch, l.Container)))
	}
	l.Problem, l.InnerPort = "", int(inner.Port())
	l.Endpoint.URL = ""
	if !inner.Addr().IsLoopback() {
		l.Endpoint.URL = outerURL(l)
	}
	switch {
	case l.Endpoint.URL != "":
	case netns.CanEnter(p.PID):
		l.Endpoint.URL = p.urlAt(inner.Addr().String(), l.InnerPort)
		l.Endpoint.Dial = netns.Dialer(p.PID)
	case l.ContainerID != "":
		l.Notes = append(l.Notes, portOutOfReach)
	default:
		l.Notes = append(l.Notes, networkOutOfReach)
	}
}

// outerURL is a way in that takes no rights, or empty.
func outerURL(l *Location) string {
	if l.Container != nil {
		if url := publishedURL(l.Container, l.Main.Launch, l.InnerPort); url != "" {
			return url
		}
	}
	if address, ok := netns.BridgeAddress(l.Main.PID); ok {
		return l.Main.urlAt(address.String(), l.InnerPort)
	}
	return ""
}

// reachSocket follows the path of a unix socket in a container's own files.
func reachSocket(l *Location) {
	l.Problem = ""
	if probe.Dir(l.Main.PID) == "" { // its root is closed to us by the same rule
		l.Endpoint.URL = ""
		l.Notes = append(l.Notes, networkOutOfReach)
		return
	}
	root := "/proc/" + strconv.Itoa(l.Main.PID) + "/root"
	l.Endpoint.Dial = func(ctx context.Context, network, path string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, root+path)
	}
}

// innerListener is the zero address where none of the listeners is the server's.
func innerListener(listeners []netip.AddrPort, launch engines.Launch, workers []*Process) netip.AddrPort {
	for _, port := range launch.Ports() {
		i := slices.IndexFunc(listeners, func(l netip.AddrPort) bool { return int(l.Port()) == port })
		if i >= 0 {
			return listeners[i]
		}
	}
	// Docker's DNS listens at 127.0.0.11, and runners on the loopback.
	listeners = slices.DeleteFunc(listeners, func(l netip.AddrPort) bool {
		isWorkers := slices.ContainsFunc(workers, func(w *Process) bool { return w.Launch.Port == int(l.Port()) })
		return isWorkers || l.Addr().IsLoopback()
	})
	if launch.Port != 0 || len(listeners) != 1 {
		return netip.AddrPort{}
	}
	return listeners[0]
}

// likelyPort is for a server whose sockets do not tell. Of its default ports, one that is published is meant to be used.
func likelyPort(launch engines.Launch, c *containerwatch.Container) int {
	ports := launch.Ports()
	for _, port := range ports {
		if c != nil && c.Published[port].Port() != 0 {
			return port
		}
	}
	return cmp.Or(ports...)
}

// publishedURL is where a container's inner port can be reached, or empty.
func publishedURL(c *containerwatch.Container, launch engines.Launch, port int) string {
	outer, published := c.Published[port]
	if c.HostNetwork {
		outer, published = netip.AddrPortFrom(netip.Addr{}, uint16(port)), port != 0
	}
	host := c.Daemon.Machine()
	switch {
	case !published, host != "" && outer.Addr().IsLoopback():
		return ""
	case host != "": // the daemon's machine
	case outer.Addr().IsValid() && !outer.Addr().IsUnspecified():
		host = outer.Addr().String()
	default:
		host = "127.0.0.1"
	}
	return launchURL(launch, host, int(outer.Port()))
}
