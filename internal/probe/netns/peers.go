package netns

import (
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// Connection is an open TCP socket, as far as anyone may read it: without its counters.
type Connection struct {
	Local, Remote netip.AddrPort
	UID           uint32
	Inode         uint64
}

// Connections lists those in a process's network.
func Connections(pid int) (found []Connection) {
	for _, name := range []string{"tcp", "tcp6"} {
		text, _ := os.ReadFile(netFile(pid, name)) // IPv6 can be off
		for line := range strings.Lines(string(text)) {
			words := strings.Fields(line)
			if len(words) < 10 || words[3] != established {
				continue
			}
			local, _ := parseEnd(words[1])
			remote, _ := parseEnd(words[2])
			uid, _ := strconv.ParseUint(words[7], 10, 32)
			inode, _ := strconv.ParseUint(words[9], 10, 64)
			found = append(found, Connection{Local: local, Remote: remote, UID: uint32(uid), Inode: inode})
		}
	}
	return found
}

// Addresses lists the IPv4 addresses of a process's network, other than its loopback's.
func Addresses(pid int) (found []netip.Addr) {
	text, _ := os.ReadFile(netFile(pid, "fib_trie")) // a process that has ended has no address
	var leaf netip.Addr
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		address, isLeaf := strings.CutPrefix(line, "|-- ")
		if isLeaf {
			leaf, _ = netip.ParseAddr(address)
		} else if line == "/32 host LOCAL" && !leaf.IsLoopback() {
			found = append(found, leaf)
		}
	}
	return found
}
