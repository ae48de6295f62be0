package discover

import (
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Address is where a base URL leads: to a Socket, or to a Host and a Port.
type Address struct {
	Host, Prefix, Socket string
	Port                 int
}

// AddressOf is empty for what is no URL.
func AddressOf(base string) Address {
	if socket, ok := strings.CutPrefix(base, "unix://"); ok {
		return Address{Socket: socket}
	}
	u, err := url.Parse(base)
	if err != nil {
		return Address{}
	}
	port, err := strconv.Atoi(u.Port())
	switch {
	case err == nil:
	case u.Scheme == "https":
		port = 443
	default:
		port = 80
	}
	return Address{Host: u.Hostname(), Port: port, Prefix: u.Path}
}

// Loopback reports whether only this machine can reach the host.
func (a Address) Loopback() bool {
	ip, _ := netip.ParseAddr(a.Host)
	return a.Host == "localhost" || ip.IsLoopback()
}

// IsLocal reports whether the host is this machine, without asking DNS.
func (a Address) IsLocal() bool {
	ip, err := netip.ParseAddr(a.Host)
	if a.Loopback() || ip.IsUnspecified() {
		return true
	}
	if err != nil {
		name, _ := os.Hostname()
		return strings.EqualFold(name, a.Host)
	}
	interfaces, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(interfaces, func(own net.Addr) bool {
		prefix, err := netip.ParsePrefix(own.String())
		return err == nil && prefix.Addr() == ip
	})
}

func (a Address) usualHost() bool { return a.Host == "127.0.0.1" || a.Host == "localhost" }

// key is short for the usual address: only the port.
func (a Address) key() string {
	switch {
	case a.Socket != "":
		return strings.TrimPrefix(a.Socket, "/")
	case a.usualHost():
		return strconv.Itoa(a.Port) + a.Prefix
	}
	return net.JoinHostPort(a.Host, strconv.Itoa(a.Port)) + a.Prefix
}

// label is how a server's name tells where it is.
func (a Address) label() string {
	switch {
	case a.Socket != "":
		return a.Socket[strings.LastIndexByte(a.Socket, '/')+1:]
	case a.usualHost():
		return ":" + a.key()
	}
	return a.key()
}

// serves reports whether a server that listens here is the one that a target leads to.
func (a Address) serves(target Address) bool {
	if a.Socket != "" || target.Socket != "" {
		return a.Socket == target.Socket
	}
	switch {
	case a.Port != target.Port:
		return false
	case a.Host == "127.0.0.1": // which also stands for a server that listens on every address
		return target.IsLocal()
	case target.Host == "localhost":
		return a.Loopback()
	}
	return a.Host == target.Host
}
