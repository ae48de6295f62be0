package cgroup

import (
	"os"
	"path"

	"llmtop/internal/probe/sysfile"
)

// Counts are a group's cumulative counts.
type Counts struct {
	// Kills are its processes that the kernel killed for want of memory, at any limit or at none.
	Kills int64
	// LimitHits are the times that it ran out of memory at its own limit. Cgroup v1 does not count them.
	LimitHits int64
}

func (c Counts) plus(other Counts) Counts {
	return Counts{c.Kills + other.Kills, c.LimitHits + other.LimitHits}
}

// beyond is how far each count is above the other's.
func (c Counts) beyond(other Counts) Counts {
	return Counts{max(0, c.Kills-other.Kills), max(0, c.LimitHits-other.LimitHits)}
}

// Counts reports false for a group that has gone, is hidden, or has no memory controller.
func (g Group) Counts() (Counts, bool) {
	name := "memory.events"
	if g.v1 {
		name = "memory.oom_control"
	}
	var buf [512]byte
	text := read(g.tree.locate(g.Path), name, buf[:])
	kills, ok := sysfile.Field(text, "oom_kill")
	hits, _ := sysfile.Field(text, "oom")
	return Counts{kills, hits}, ok
}

// CountedIn is the path of the group that now holds the counts of this instance of a group:
// its own while it lives, and then an ancestor's. It is empty where only the machine's count does.
func (g Group) CountedIn(instance uint64) string {
	_, counted := g.Counts()
	if counted && g.Instance() == instance {
		return g.Path
	}
	for g, more := g.parent(); more && !g.tree.localCounts; g, more = g.parent() {
		if _, counted := g.Counts(); counted {
			return g.Path
		}
	}
	return ""
}

// Past this many groups, a kill is attributed to an ancestor of the group that it happened in.
const maxGroups = 4096

// Ledger finds the groups that kills were counted in.
type Ledger struct {
	top  Group
	root node
	// machine is how many of the machine's kills have been reported.
	machine int64
	visited int
}

type node struct {
	instance uint64
	// reported are the counts that Read has already returned for this group. Where the kernel's
	// counts include the groups below, those returned for them are included too.
	reported Counts
	children map[string]*node
}

// Rise is the growth of a group's counts, less the growth in those of its descendants that still exist.
type Rise struct {
	// Path is empty for the machine.
	Path     string
	Instance uint64
	Counts
	// Before is how many kills the group had counted.
	Before int64
}

// NewLedger starts from zero, so the first Read has all kills since boot.
func (fs FS) NewLedger() *Ledger {
	if fs.memory.dir != "" {
		return &Ledger{top: Group{Path: fs.memory.top, tree: fs.memory, v1: true}}
	}
	return &Ledger{top: Group{Path: fs.unified.top, tree: fs.unified}}
}

// SeesAllLimits reports whether a kill with no limit hit was the machine's. That needs cgroup v2,
// and the whole tree, whose root is the only group with no counts.
func (l *Ledger) SeesAllLimits() bool {
	_, counted := l.top.Counts()
	return !l.top.tree.localCounts && !counted && l.top.Instance() != 0
}

// Read returns the rises since the last call. Machine is the machine's count, read just before.
func (l *Ledger) Read(machine int64) (rises []Rise) {
	l.visited = 0
	l.machine += l.visit(l.top, &l.root, &rises).Kills
	if machine > l.machine {
		rises = append(rises, Rise{Counts: Counts{Kills: machine - l.machine}, Before: l.machine})
		l.machine = machine
	}
	return rises
}

// visit reports the rises of a group and its descendants, and returns their sum. It reads a group before
// its children, so that a kill between the two readings is attributed to the child and never to both.
func (l *Ledger) visit(g Group, n *node, rises *[]Rise) (found Counts) {
	l.visited++
	instance := g.Instance()
	if instance != n.instance {
		*n = node{instance: instance}
	}
	counts, counted := g.Counts()
	inherits := !g.tree.localCounts
	unchanged := counted && counts == n.reported
	noController := !counted && g != l.top
	nothingBelow := unchanged || noController
	if inherits && nothingBelow {
		return Counts{}
	}
	entries, _ := os.ReadDir(g.tree.locate(g.Path)) // a group that has gone has none
	children := map[string]*node{}
	for _, entry := range entries {
		if !entry.IsDir() || l.visited >= maxGroups {
			continue
		}
		child := n.children[entry.Name()]
		if child == nil {
			child = &node{}
		}
		found = found.plus(l.visit(Group{Path: path.Join(g.Path, entry.Name()), tree: g.tree, v1: g.v1}, child, rises))
		if child.reported != (Counts{}) || len(child.children) > 0 {
			children[entry.Name()] = child
		}
	}
	n.children = children
	if inherits {
		n.reported = n.reported.plus(found)
	}
	own := counts.beyond(n.reported)
	if own != (Counts{}) {
		*rises = append(*rises, Rise{Path: g.Path, Instance: instance, Counts: own, Before: n.reported.Kills})
		n.reported = n.reported.plus(own)
	}
	return found.plus(own)
}
