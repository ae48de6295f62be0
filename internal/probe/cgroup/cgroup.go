// Package cgroup reads the memory, limits and kill counts of control groups, v1 and v2.
package cgroup

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"llmtop/internal/sample"
)

// FS is the cgroup trees under one filesystem root.
type FS struct {
	root string
	// unified is the v2 tree, and the others are v1 controllers.
	unified, memory, cpu mount
}

// mount is a mounted cgroup tree, or its part below top. In a container, top is the container's group.
type mount struct {
	dir, top string
	// localCounts is set where a group's counts of kills leave out the groups below it.
	localCounts bool
}

// Machine is this machine's trees.
var Machine = sync.OnceValue(func() FS { return New("/") })

// New finds the trees mounted under root, which is "/" outside tests.
func New(root string) FS {
	fs := FS{root: root}
	text, _ := os.ReadFile(filepath.Join(root, "proc/self/mountinfo")) // with none, no group can be read
	for line := range strings.Lines(string(text)) {
		before, after, _ := strings.Cut(line, " - ")
		where, what := strings.Fields(before), strings.Fields(after)
		if len(where) < 5 || len(what) < 3 {
			continue
		}
		m := mount{dir: filepath.Join(root, where[4]), top: where[3]}
		options := strings.Split(what[2], ",")
		m.localCounts = what[0] == "cgroup" || slices.Contains(options, "memory_localevents")
		if what[0] == "cgroup2" && fs.unified.dir == "" {
			fs.unified = m
		}
		if what[0] == "cgroup" && slices.Contains(options, "memory") && fs.memory.dir == "" {
			fs.memory = m
		}
		if what[0] == "cgroup" && slices.Contains(options, "cpuacct") && fs.cpu.dir == "" {
			fs.cpu = m
		}
	}
	return fs
}

// locate is a group's folder, or empty if the mount does not show it.
func (m mount) locate(group string) string {
	if m.dir == "" || strings.Contains(group, "/..") || !sample.InCgroup(group, m.top) {
		return ""
	}
	return filepath.Join(m.dir, strings.TrimPrefix(group, m.top))
}

// Group is a memory cgroup. The zero Group has no readings.
type Group struct {
	// Path is as the kernel's log writes it.
	Path string
	// cpuDir is the group's folder in v1's cpuacct tree.
	cpuDir string
	tree   mount
	v1     bool
}

// Of returns the group of a process.
func (fs FS) Of(pid int) Group {
	text, _ := os.ReadFile(filepath.Join(fs.root, "proc", strconv.Itoa(pid), "cgroup")) // a process that has gone has none
	var g Group
	for line := range strings.Lines(string(text)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		controllers := strings.Split(fields[1], ",")
		if slices.Contains(controllers, "cpuacct") {
			g.cpuDir = fs.cpu.locate(fields[2])
		}
		if slices.Contains(controllers, "memory") {
			g.Path, g.tree, g.v1 = fields[2], fs.memory, true
		} else if fields[1] == "" && !g.v1 {
			g.Path, g.tree = fields[2], fs.unified
		}
	}
	return g
}

func (g Group) parent() (Group, bool) {
	up := Group{Path: path.Dir(g.Path), tree: g.tree, v1: g.v1}
	return up, up.Path != g.Path && g.tree.locate(g.Path) != ""
}

var containerPart = regexp.MustCompile(`/(?:(?:docker|libpod|libpod-payload|crio|cri-containerd|nerdctl)-)?([0-9a-f]{64})(?:\.scope)?(?:/|$)`)

// ContainerID is the id of the innermost container that a group belongs to, or empty.
func ContainerID(group string) string {
	all := containerPart.FindAllStringSubmatch(strings.ReplaceAll(group, "/", "//"), -1)
	if all == nil {
		return ""
	}
	return all[len(all)-1][1]
}

// Container returns the group that a container's runtime made for it, which
// holds any that were made inside.
func (g Group) Container() Group {
	id := ContainerID(g.Path)
	for id != "" && !strings.Contains(path.Base(g.Path), id) {
		g.Path = path.Dir(g.Path)
	}
	return g
}

// Unit is the systemd service that a group is, or empty. User says that a user's manager runs it.
func Unit(group string) (name string, user bool) {
	name = path.Base(group)
	if !strings.HasSuffix(name, ".service") || strings.HasPrefix(name, "user@") {
		return "", false
	}
	return name, strings.Contains(group, "/user@")
}

// UnitAbove is Unit, and also finds the service that runs a Quadlet's container.
func UnitAbove(group string) (name string, user bool) {
	group, _, _ = strings.Cut(group, "/libpod-payload-")
	return Unit(group)
}

// Owner says whose group this is: "container", "unit" or "cgroup".
func (g Group) Owner() string {
	switch {
	// The machine's root group cannot have a limit. If the root that we see has one, we are in a container.
	case ContainerID(g.Path) != "", g.Path == g.tree.top:
		return "container"
	case strings.HasSuffix(g.Path, ".service"), strings.HasSuffix(g.Path, ".scope"), strings.HasSuffix(g.Path, ".slice"):
		return "unit"
	}
	return "cgroup"
}
