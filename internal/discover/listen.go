package discover

import (
	"cmp"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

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
			p.url = socketURL(p)
			urls[i] = p.url
			continue
		case !probe.SameNetwork(p.PID):
			continue
		case unlisted != nil:
			p.url = p.FlagURL()
		default:
			if at, final := listenerOf(p, listeners, all); final {
				p.url, p.listens = p.urlAt(at.Addr().String(), int(at.Port())), true
			} else if at.IsValid() {
				urls[i], settled = p.urlAt(at.Addr().String(), int(at.Port())), false
				continue
			}
		}
		if urls[i] = p.url; p.url == "" {
			settled = false
			// The default port is only a guess, and someone else may hold it.
			port := cmp.Or(p.Launch.Port, p.Launch.DefaultPort)
			if p.Launch.Port != 0 || !slices.ContainsFunc(listeners, func(s probe.Socket) bool { return int(s.Local.Port()) == port }) {
				urls[i] = p.FlagURL()
			}
		}
	}
	return urls, settled
}

// listenerOf is not final for a socket on a port that nothing told of: a server
// can open one for its workers long before its own.
func listenerOf(p *Process, listeners []probe.Socket, all []*Process) (at netip.AddrPort, final bool) {
	sockets, certain := probe.Owned(p.PID, listeners)
	// Sockets matched only by user and cgroup include those of its workers and neighbours.
	sockets = slices.DeleteFunc(sockets, func(s probe.Socket) bool {
		port := int(s.Local.Port())
		return !certain && port != p.Launch.Port && slices.ContainsFunc(all, func(other *Process) bool {
			return other != p && (other.Launch.Port == port || (other.url != "" && AddressOf(other.url).Port == port))
		})
	})
	for _, s := range sockets {
		if int(s.Local.Port()) == cmp.Or(p.Launch.Port, p.Launch.DefaultPort) {
			return s.Local, true
		}
	}
	if p.Launch.Port != 0 || len(sockets) == 0 {
		return netip.AddrPort{}, false
	}
	if !certain {
		// Ports are never tried blindly: take one only if there is one for each such server, in the order made.
		peers := 0
		for _, other := range all {
			if other.url == "" && other.Launch.Port == 0 && !other.Launch.Worker && other.Launch.Socket == "" {
				if theirs, _ := probe.Owned(other.PID, sockets); len(theirs) > 0 {
					peers++
				}
			}
		}
		if len(sockets) != peers {
			return netip.AddrPort{}, false
		}
	}
	return sockets[0].Local, !certain
}

func socketURL(p *Process) string {
	path := p.Launch.Socket
	if !filepath.IsAbs(path) {
		dir := probe.Dir(p.PID)
		if dir == "" {
			return ""
		}
		path = filepath.Join(dir, path)
	}
	return "unix://" + path
}

func (p *Process) FlagURL() string {
	port := cmp.Or(p.Launch.Port, p.Launch.DefaultPort)
	// A command line is anyone's to write, and must not send us to another machine.
	if host := p.Launch.Host; port == 0 || (host != "" && !(Address{Host: host}).IsLocal()) {
		return ""
	}
	return p.urlAt(p.Launch.Host, port)
}

func (p *Process) urlAt(host string, port int) string {
	if address, err := netip.ParseAddr(host); err != nil || address.IsUnspecified() {
		host = "127.0.0.1"
	}
	scheme := "http://"
	if p.Launch.TLS {
		scheme = "https://"
	}
	prefix := p.Launch.Prefix
	if prefix != "" && !strings.HasPrefix(prefix, "/") {
		prefix = "/" + prefix
	}
	return scheme + net.JoinHostPort(host, strconv.Itoa(port)) + prefix
}

// ours reports whether the host is this machine, without asking DNS.
func (p Address) IsLocal() bool {
	address, err := netip.ParseAddr(p.Host)
	if p.Loopback() || address.IsUnspecified() {
		return true
	}
	if err != nil {
		name, _ := os.Hostname()
		return strings.EqualFold(name, p.Host)
	}
	interfaces, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(interfaces, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && prefix.Addr() == address
	})
}

// serves reports whether a local server is the one that a target leads to.
func serves(local Location, target Address) bool {
	at := AddressOf(local.Endpoint.URL)
	if at.Socket != "" || target.Socket != "" {
		return at.Socket == target.Socket
	}
	if at.Port != target.Port {
		return false
	}
	// 127.0.0.1 also stands for a server that listens on every address.
	return at.Host == target.Host || (at.Host == "127.0.0.1" && target.IsLocal()) || (at.Loopback() && target.Host == "localhost")
}
