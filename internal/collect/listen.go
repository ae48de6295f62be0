package collect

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
func locate(mains, all []*program) (urls []string, settled bool) {
	var listeners []probe.Socket
	var unlisted error
	if slices.ContainsFunc(mains, func(p *program) bool { return p.url == "" }) {
		listeners, unlisted = probe.Listeners()
		slices.SortFunc(listeners, func(a, b probe.Socket) int { return cmp.Compare(a.Inode, b.Inode) })
	}
	urls, settled = make([]string, len(mains)), true
	for i, p := range mains {
		switch {
		case p.url != "":
		case p.launch.Socket != "":
			p.url = socketURL(p)
			urls[i] = p.url
			continue
		case !probe.SameNetwork(p.PID):
			continue
		case unlisted != nil:
			p.url = p.flagURL()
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
			port := cmp.Or(p.launch.Port, p.launch.DefaultPort)
			if p.launch.Port != 0 || !slices.ContainsFunc(listeners, func(s probe.Socket) bool { return int(s.Local.Port()) == port }) {
				urls[i] = p.flagURL()
			}
		}
	}
	return urls, settled
}

// listenerOf is not final for a socket on a port that nothing told of: a server
// can open one for its workers long before its own.
func listenerOf(p *program, listeners []probe.Socket, all []*program) (at netip.AddrPort, final bool) {
	sockets, certain := probe.Owned(p.PID, listeners)
	// Sockets matched only by user and cgroup include those of its workers and neighbours.
	sockets = slices.DeleteFunc(sockets, func(s probe.Socket) bool {
		port := int(s.Local.Port())
		return !certain && port != p.launch.Port && slices.ContainsFunc(all, func(other *program) bool {
			return other != p && (other.launch.Port == port || (other.url != "" && placeOf(other.url).port == port))
		})
	})
	for _, s := range sockets {
		if int(s.Local.Port()) == cmp.Or(p.launch.Port, p.launch.DefaultPort) {
			return s.Local, true
		}
	}
	if p.launch.Port != 0 || len(sockets) == 0 {
		return netip.AddrPort{}, false
	}
	if !certain {
		// Ports are never tried blindly: take one only if there is one for each such server, in the order made.
		peers := 0
		for _, other := range all {
			if other.url == "" && other.launch.Port == 0 && !other.launch.Worker && other.launch.Socket == "" {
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

func socketURL(p *program) string {
	path := p.launch.Socket
	if !filepath.IsAbs(path) {
		dir := probe.Dir(p.PID)
		if dir == "" {
			return ""
		}
		path = filepath.Join(dir, path)
	}
	return "unix://" + path
}

func (p *program) flagURL() string {
	port := cmp.Or(p.launch.Port, p.launch.DefaultPort)
	// A command line is anyone's to write, and must not send us to another machine.
	if host := p.launch.Host; port == 0 || (host != "" && !(place{host: host}).ours()) {
		return ""
	}
	return p.urlAt(p.launch.Host, port)
}

func (p *program) urlAt(host string, port int) string {
	if address, err := netip.ParseAddr(host); err != nil || address.IsUnspecified() {
		host = "127.0.0.1"
	}
	scheme := "http://"
	if p.launch.TLS {
		scheme = "https://"
	}
	prefix := p.launch.Prefix
	if prefix != "" && !strings.HasPrefix(prefix, "/") {
		prefix = "/" + prefix
	}
	return scheme + net.JoinHostPort(host, strconv.Itoa(port)) + prefix
}

// ours reports whether the host is this machine, without asking DNS.
func (p place) ours() bool {
	address, err := netip.ParseAddr(p.host)
	if p.loopback() || address.IsUnspecified() {
		return true
	}
	if err != nil {
		name, _ := os.Hostname()
		return strings.EqualFold(name, p.host)
	}
	interfaces, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(interfaces, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && prefix.Addr() == address
	})
}

// serves reports whether a local server is the one that a target leads to.
func serves(local site, target place) bool {
	at := placeOf(local.endpoint.URL)
	if at.socket != "" || target.socket != "" {
		return at.socket == target.socket
	}
	if at.port != target.port {
		return false
	}
	// 127.0.0.1 also stands for a server that listens on every address.
	return at.host == target.host || (at.host == "127.0.0.1" && target.ours()) || (at.loopback() && target.host == "localhost")
}
