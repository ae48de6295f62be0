package discover

import (
	"os"
	"slices"
	"strings"

	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/text"
)

// Scope is the container, unit or cgroup that a server runs in.
type Scope struct {
	// Container is nil where no daemon tells of the one with this id.
	Container   *containerwatch.Container
	ContainerID string
	Unit        string
	Group       cgroup.Group
	// Owns is set when it exists to run this server, and Alone when it holds no other.
	Owns, Alone bool
}

// ContainerName is the start of its id where no daemon tells the name, and empty outside a container.
func (s Scope) ContainerName() string {
	if s.Container != nil {
		return s.Container.Name
	}
	return s.ContainerID[:min(12, len(s.ContainerID))]
}

func (s Scope) runtime() string {
	byPodman := s.Container != nil && strings.Contains(s.Container.Daemon.Address, "podman")
	switch {
	case byPodman || strings.Contains(s.Group.Path, "libpod"):
		return "podman"
	case s.Container != nil || strings.Contains(s.Group.Path, "docker"):
		return "docker"
	}
	return "container"
}

// The cgroups of containers that hold a whole system: Proxmox's, those of LXC and Incus, and systemd-nspawn's.
var guestGroup = text.Pattern(
	`^/(?:(lxc)(?:/|\.payload[./])|machine\.slice/(?:systemd-(nspawn)@|(machine)-))([^/]+?)(?:\.service|\.scope)?(?:/|$)`)

// guestOf names the system container that a cgroup lies in. Both are empty for none.
func guestOf(group string) (kind, name string) {
	parts := guestGroup().FindStringSubmatch(group)
	if parts == nil {
		return "", ""
	}
	return parts[1] + parts[2] + parts[3], text.Clean(strings.ReplaceAll(parts[4], `\x2d`, "-"))
}

// scopeOf ties a process to what it runs in. The container that llmtop is in counts only for its limit.
func (f *Finder) scopeOf(p probe.Process, tracked []*containerwatch.Container) Scope {
	group := cgroup.Machine().Of(p.PID)
	ourGroup := cgroup.Machine().Of(os.Getpid())
	id := cgroup.ContainerID(group.Path)
	if id == "" || id == cgroup.ContainerID(ourGroup.Path) {
		_, guest := guestOf(group.Path)
		_, ourGuest := guestOf(ourGroup.Path)
		if guest != ourGuest { // its units are not those of our systemd and our journal
			return Scope{Group: group}
		}
		return f.unitScope(p, group)
	}
	scope := Scope{ContainerID: id, Group: group.Container(), Owns: true, Alone: true}
	i := slices.IndexFunc(tracked, func(c *containerwatch.Container) bool { return c.ID == id && c.Running })
	if i < 0 {
		f.containers.Want(id)
		return scope
	}
	scope.Container = tracked[i]
	scope.Owns = p.PID == scope.Container.PID || f.table.Descends(p, scope.Container.PID)
	return scope
}

func (f *Finder) unitScope(p probe.Process, group cgroup.Group) Scope {
	unit, _ := cgroup.Unit(group.Path)
	parent, _ := f.table.Get(p.Parent)
	// A login's shell can be in a unit too, such as sshd's.
	forServer := parent.Name == "systemd" || engines.Named(f.options.Engines, unit) != ""
	if unit == "" || !forServer {
		return Scope{Group: group}
	}
	return Scope{Group: group, Unit: text.Clean(unit), Owns: true}
}
