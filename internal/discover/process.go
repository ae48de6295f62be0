package discover

import (
	"net"
	"net/netip"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/probe"
)

// Process is a process of an engine.
type Process struct {
	probe.Process
	Engine engines.Engine
	Launch engines.Launch
	// Began is when it started. Whoever first needs that fills it in, on the finder's goroutine.
	Began time.Time

	// ours is set when it runs as our user, and has a key.
	ours bool
	// url is set once it is certain, and listens once a socket has shown it.
	url     string
	listens bool
	// seenAt is the URL of a socket that it was last seen to hold, which may yet prove not to be the server's.
	seenAt string
	// inner is where it was last seen to listen, if it is in a network of its own.
	inner netip.AddrPort
	// noticed is when it was first seen in a container with no name.
	noticed time.Time
}

func (p *Process) keyIsOurs() bool { return p.ours && p.Launch.Key != "" }

// OwnKey is the API key on its command line, if it runs as our user. The caller makes sure
// that the key goes to this process and to no other.
func (p *Process) OwnKey() string {
	if !p.keyIsOurs() {
		return ""
	}
	return p.Launch.Key
}

// FlagURL is where its command line says that it listens, or empty.
func (p *Process) FlagURL() string {
	ports := p.Launch.Ports()
	// Any user can write a command line, so it must not send us to another machine.
	elsewhere := p.Launch.Host != "" && !(Address{Host: p.Launch.Host}).IsLocal()
	if len(ports) == 0 || elsewhere {
		return ""
	}
	return p.urlAt(p.Launch.Host, ports[0])
}

func (p *Process) urlAt(host string, port int) string {
	ip, err := netip.ParseAddr(host)
	if err != nil || ip.IsUnspecified() {
		host = "127.0.0.1"
	}
	return launchURL(p.Launch, host, port)
}

func launchURL(launch engines.Launch, host string, port int) string {
	scheme := "http://"
	if launch.TLS {
		scheme = "https://"
	}
	prefix := launch.Prefix
	if prefix != "" && !strings.HasPrefix(prefix, "/") {
		prefix = "/" + prefix
	}
	return scheme + net.JoinHostPort(host, strconv.Itoa(port)) + prefix
}

// socketURL is empty for a relative path in a folder that is closed to us.
func (p *Process) socketURL(path string) string {
	if filepath.IsAbs(path) {
		return "unix://" + path
	}
	dir := probe.Dir(p.PID)
	if dir == "" {
		return ""
	}
	return "unix://" + filepath.Join(dir, path)
}

// addresses are all that it listens on, given the URL that we use.
func (p *Process) addresses(url string) []Address {
	first := AddressOf(url)
	all := []Address{first}
	for _, host := range append([]string{p.Launch.Host}, p.Launch.OtherHosts...) {
		if len(p.Launch.OtherHosts) > 0 {
			all = append(all, AddressOf(p.urlAt(host, first.Port)))
		}
	}
	for _, path := range p.Launch.OtherSockets {
		all = append(all, AddressOf(p.socketURL(path)))
	}
	return all
}
