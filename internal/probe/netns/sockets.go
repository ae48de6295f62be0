package netns

import (
	"encoding/binary"
	"encoding/hex"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// The states in /proc/net/tcp.
const (
	established = "01"
	listening   = "0A"
)

// Listeners lists where anything listens in a process's network. Anyone may ask.
func Listeners(pid int) []netip.AddrPort { return ends(pid, listening, 1) }

// InnerClient reports whether something in a process's network is connected to a port on its loopback.
func InnerClient(pid, port int) bool {
	return slices.ContainsFunc(ends(pid, established, 2), func(to netip.AddrPort) bool { return to.Addr().IsLoopback() && int(to.Port()) == port })
}

// ends lists one end of the sockets in a state: column 1 is the local, and 2 the remote.
func ends(pid int, state string, column int) (found []netip.AddrPort) {
	for _, name := range []string{"tcp", "tcp6"} {
		text, _ := os.ReadFile(netFile(pid, name)) // IPv6 can be off
		for line := range strings.Lines(string(text)) {
			if words := strings.Fields(line); len(words) > 3 && words[3] == state {
				if end, ok := parseEnd(words[column]); ok {
					found = append(found, end)
				}
			}
		}
	}
	return found
}

// parseEnd reads an address that is printed as 32-bit words of this machine's byte order.
func parseEnd(text string) (netip.AddrPort, bool) {
	words, portText, _ := strings.Cut(text, ":")
	raw, err1 := hex.DecodeString(words)
	port, err2 := strconv.ParseUint(portText, 16, 16)
	for i := 0; i+4 <= len(raw); i += 4 {
		binary.NativeEndian.PutUint32(raw[i:], binary.BigEndian.Uint32(raw[i:]))
	}
	address, ok := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(address.Unmap(), uint16(port)), ok && err1 == nil && err2 == nil
}

// BridgeAddress is a process's address on one of this machine's container bridges. A rootless
// container has none: its address means another machine, or nothing, out here.
func BridgeAddress(pid int) (netip.Addr, bool) {
	for _, address := range Addresses(pid) {
		if bridged(address) {
			return address, true
		}
	}
	return netip.Addr{}, false
}

func bridged(address netip.Addr) bool {
	links, _ := net.Interfaces() // with none, nothing is bridged
	for _, link := range links {
		if !slices.ContainsFunc([]string{"docker", "br-", "podman", "cni", "lxcbr", "lxdbr", "incusbr"}, func(prefix string) bool { return strings.HasPrefix(link.Name, prefix) }) {
			continue
		}
		subnets, _ := link.Addrs()
		for _, subnet := range subnets {
			if prefix, err := netip.ParsePrefix(subnet.String()); err == nil && prefix.Contains(address) && prefix.Addr() != address {
				return true
			}
		}
	}
	return false
}
