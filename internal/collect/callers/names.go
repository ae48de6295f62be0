package callers

import (
	"cmp"
	"context"
	"net/netip"
	"os"
	"os/user"
	"slices"
	"strconv"
	"time"

	"llmtop/internal/probe"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/probe/containers"
	"llmtop/internal/probe/netns"
	"llmtop/internal/text"
)

const (
	// The search for the owners of sockets ends after this in a round. Those not found go by their user.
	searchTime = 150 * time.Millisecond
	// However slow the machine, it goes through this many processes.
	leastSearched = 512
	// A program that has called will call again, so these many are searched first.
	recentCallers = 16
	// What was learnt of users, cgroups and networks is forgotten after this.
	rememberFor = time.Minute
	// An unknown address has the networks listed again, but no more often than this.
	networksEvery  = 5 * time.Second
	daemonPatience = 300 * time.Millisecond
)

// identity is who holds the other end of a connection.
type identity struct {
	name string
	pid  int
}

// socketOwner is what is known of a caller's end before its process is.
type socketOwner struct {
	connection *connection
	uid        uint32
	cgroup     uint64
	// neighbour is a process in the caller's network, where that is not ours.
	neighbour int
}

// namer finds out who callers are.
type namer struct {
	recent []int

	since      time.Time
	users      map[uint32]string
	cgroups    map[uint64]string
	containers map[string]string
	// networks has a process for each address of this machine's other networks, and zero for an address of none.
	networks   map[netip.Addr]int
	networksAt time.Time
}

// nameAll names the listed connections that have no name yet.
func (n *namer) nameAll(ctx context.Context, ports []*port) {
	sought := map[uint64]socketOwner{}
	// Each network's connections are read once at most.
	listed := map[int][]netns.Connection{}
	for _, p := range ports {
		for _, c := range p.listed {
			if c.who.name != "" {
				continue
			}
			n.forgetOld()
			c.who.name = c.caller.Addr().String()
			inode, owner := n.otherEnd(p, c, listed)
			if inode != 0 {
				sought[inode] = owner
			}
		}
	}
	n.findPrograms(sought)
	for _, owner := range sought {
		owner.connection.who.name = cmp.Or(n.containerOf(ctx, owner), n.userName(owner.uid))
	}
}

func (n *namer) forgetOld() {
	if time.Since(n.since) > rememberFor {
		*n = namer{recent: n.recent, since: time.Now()}
		n.users, n.cgroups, n.containers = map[uint32]string{}, map[uint64]string{}, map[string]string{}
		n.networks = map[netip.Addr]int{}
	}
}

// otherEnd finds the caller's socket. The inode is zero where it is not on this machine.
func (n *namer) otherEnd(p *port, c *connection, listed map[int][]netns.Connection) (inode uint64, owner socketOwner) {
	end, found := p.callersEnd(c.ends, c.inner)
	if found {
		return end.Inode, socketOwner{connection: c, uid: end.UID, cgroup: end.Cgroup}
	}
	neighbour := p.PID
	if !c.inner || !c.caller.Addr().IsLoopback() {
		neighbour = n.processAt(c.caller.Addr())
	}
	if neighbour == 0 {
		return 0, socketOwner{}
	}
	if listed[neighbour] == nil {
		listed[neighbour] = netns.Connections(neighbour)
	}
	for _, theirs := range listed[neighbour] {
		if theirs.Local == c.caller {
			return theirs.Inode, socketOwner{connection: c, uid: theirs.UID, neighbour: neighbour}
		}
	}
	return 0, socketOwner{}
}

// processAt is a process in the network of this machine that has an address, or zero.
func (n *namer) processAt(address netip.Addr) int {
	pid, known := n.networks[address]
	gone := pid != 0 && !slices.Contains(netns.Addresses(pid), address)
	mayBeNew := !known && time.Since(n.networksAt) > networksEvery
	outdated := gone || mayBeNew
	if address.IsLoopback() || !outdated {
		return pid
	}
	n.networksAt = time.Now()
	delete(n.networks, address)
	seen := map[uint64]bool{0: true, probe.NetworkOf(os.Getpid()): true}
	for _, pid := range probe.PIDs() {
		network := probe.NetworkOf(pid)
		if seen[network] {
			continue
		}
		seen[network] = true
		for _, theirs := range netns.Addresses(pid) {
			n.networks[theirs] = pid
		}
	}
	pid = n.networks[address]
	n.networks[address] = pid
	return pid
}

// findPrograms looks through processes' descriptors, and takes what it finds out of sought.
func (n *namer) findPrograms(sought map[uint64]socketOwner) {
	self := uint32(os.Geteuid())
	users := map[uint32]bool{}
	readable := 0
	for _, owner := range sought {
		if self == 0 || owner.uid == self {
			users[owner.uid] = true
			readable++
		}
	}
	deadline := time.Now().Add(searchTime)
	search := func(pids []int) {
		for i, pid := range slices.Backward(pids) { // the newest first
			outOfTime := len(pids)-i > leastSearched && time.Now().After(deadline)
			if readable == 0 || outOfTime {
				return
			}
			// A process that has changed its user shows as root's.
			uid, _ := probe.UserOf(pid)
			if users[uid] || uid == self {
				readable -= n.claim(pid, sought)
			}
		}
	}
	search(slices.Clone(n.recent))
	if readable > 0 {
		search(probe.PIDs())
	}
}

// claim names the sought sockets that a process holds, and counts them.
func (n *namer) claim(pid int, sought map[uint64]socketOwner) (claimed int) {
	inodes, _ := probe.SocketsOf(pid)
	name := ""
	for _, inode := range inodes {
		owner, isSought := sought[inode]
		if !isSought {
			continue
		}
		if name == "" {
			name = programName(probe.CommandOf(pid))
		}
		owner.connection.who = identity{name: cmp.Or(name, n.userName(owner.uid)), pid: pid}
		delete(sought, inode)
		claimed++
	}
	if claimed > 0 && !slices.Contains(n.recent, pid) {
		n.recent = append(n.recent[max(0, len(n.recent)+1-recentCallers):], pid)
	}
	return claimed
}

// containerOf names the container that a socket was made in, unless that is llmtop's own.
func (n *namer) containerOf(ctx context.Context, owner socketOwner) string {
	id := ""
	switch {
	case owner.neighbour != 0:
		id = containerID(owner.neighbour)
	case owner.cgroup != 0:
		id = n.containerWith(owner.cgroup)
	}
	if id == "" || id == containerID(os.Getpid()) {
		return ""
	}
	if n.containers[id] == "" {
		n.containers[id] = cmp.Or(askDaemons(ctx, id), id[:12])
	}
	return n.containers[id]
}

func containerID(pid int) string { return cgroup.ContainerID(cgroup.Machine().Of(pid).Path) }

// containerWith is the id of the container that a cgroup belongs to, or empty.
func (n *namer) containerWith(group uint64) string {
	id, known := n.cgroups[group]
	if known {
		return id
	}
	for _, pid := range slices.Backward(probe.PIDs()) {
		if probe.CgroupID(pid) == group {
			id = containerID(pid)
			break
		}
	}
	n.cgroups[group] = id
	return id
}

// askDaemons is a container's name, or empty if no daemon of this machine tells it.
func askDaemons(ctx context.Context, id string) string {
	ctx, cancel := context.WithTimeout(ctx, daemonPatience)
	defer cancel()
	for _, host := range containers.Hosts("/") {
		daemon, err := containers.Open(host)
		if err != nil || host.Machine() != "" {
			continue
		}
		container, err := daemon.Inspect(ctx, id)
		daemon.Close()
		if err == nil {
			return shortened(text.Clean(container.Name))
		}
	}
	return ""
}

func (n *namer) userName(uid uint32) string {
	if n.users[uid] == "" {
		number := strconv.FormatUint(uint64(uid), 10)
		n.users[uid] = "uid " + number
		account, err := user.LookupId(number)
		if err == nil {
			n.users[uid] = shortened(text.Clean(account.Username))
		}
	}
	return n.users[uid]
}
