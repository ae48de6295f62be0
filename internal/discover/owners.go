package discover

import (
	"os"
	"slices"

	"llmtop/internal/probe"
)

// owners finds the process behind a port, for a server that no engine's command line matched.
type owners struct {
	// listeners are this round's once listed is set.
	listeners []probe.Socket
	listed    bool
	// byInode has each socket of the last search; the zero Process where its owner is hidden.
	byInode map[uint64]probe.Process
}

// These hold a port for a server that is elsewhere, so their figures are not its.
var forwarders = []string{"ssh", "sshd", "sshd-session", "socat", "nginx", "caddy", "haproxy", "traefik", "docker-proxy", "kubectl", "rootlessport", "rootlesskit", "pasta", "slirp4netns", "systemd"}

func (o *owners) tree(table *probe.Table, port int) []int {
	if !o.listed {
		o.listeners, _ = probe.Listeners() // doctor tells where they cannot be listed
		o.listed = true
	}
	i := slices.IndexFunc(o.listeners, func(s probe.Socket) bool { return int(s.Local.Port()) == port })
	if i < 0 {
		return nil
	}
	owner, searched := o.byInode[o.listeners[i].Inode]
	now, _ := table.Get(owner.PID)
	if !searched || now.Started != owner.Started {
		o.search(table)
		owner = o.byInode[o.listeners[i].Inode]
	}
	if owner.PID == 0 || slices.Contains(forwarders, owner.Name) {
		return nil
	}
	var pids []int
	for _, p := range table.Tree(owner.PID) {
		if p.PID != os.Getpid() {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// search looks through every process's descriptors, which is costly.
func (o *owners) search(table *probe.Table) {
	o.byInode = map[uint64]probe.Process{}
	for _, s := range o.listeners {
		o.byInode[s.Inode] = probe.Process{}
	}
	for _, p := range slices.Backward(table.All()) { // of those that share a socket, the oldest
		if sockets, certain := probe.Owned(p.PID, o.listeners); certain {
			for _, s := range sockets {
				o.byInode[s.Inode] = p
			}
		}
	}
}
