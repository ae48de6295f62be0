package discover

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/probe/netns"
	"llmtop/internal/sample"
)

// A server in a container waits this long for its daemon to name it, so that its id holds.
const namingTime = time.Second

// home is the container, unit or cgroup that a server runs in.
type Scope struct {
	// container is nil where no daemon tells of the one with this id.
	Container   *containerwatch.Container
	ContainerID string
	Unit        string
	Group       cgroup.Group
	// owns is set when it exists to run this server, and alone when it holds no other.
	Owns, Alone bool
}

func (h Scope) ContainerName() string {
	if h.Container != nil {
		return h.Container.Name
	}
	return h.ContainerID[:min(12, len(h.ContainerID))]
}

func (h Scope) runtime() string {
	if strings.Contains(h.Group.Path, "libpod") || h.Container != nil && strings.Contains(h.Container.Daemon.Address, "podman") {
		return "podman"
	}
	if strings.Contains(h.Group.Path, "docker") || h.Container != nil {
		return "docker"
	}
	return "container"
}

// homeOf ties a process to what it runs in. The container that llmtop is in counts only for its limit.
func (f *Finder) scopeOf(p probe.Process, tracked []*containerwatch.Container) Scope {
	h := Scope{Group: cgroup.Machine().Of(p.PID)}
	id := cgroup.ContainerID(h.Group.Path)
	if id == "" || id == cgroup.ContainerID(cgroup.Machine().Of(os.Getpid()).Path) {
		// A login's shell can be in a unit too, such as sshd's.
		unit, _ := cgroup.Unit(h.Group.Path)
		parent, _ := f.table.Get(p.Parent)
		if h.Owns = unit != "" && (parent.Name == "systemd" || containerwatch.EngineNamed(f.options.Engines, unit) != ""); h.Owns {
			h.Unit = sample.Clean(unit)
		}
		return h
	}
	h.ContainerID, h.Group, h.Owns, h.Alone = id, h.Group.Container(), true, true
	if i := slices.IndexFunc(tracked, func(c *containerwatch.Container) bool { return c.ID == id && c.Running }); i >= 0 {
		h.Container = tracked[i]
		h.Owns = p.PID == h.Container.PID || f.table.Descends(p, h.Container.PID)
	} else {
		f.containers.Want(id)
	}
	return h
}

// withContainers names and locates the local servers that are in containers, and adds those whose processes are out of sight.
func (f *Finder) withContainers(local []Location) []Location {
	tracked := f.containers.Containers()
	var sites []Location
	for _, s := range local {
		s.Scope = f.scopeOf(s.Main.Process, tracked)
		if s.Container == nil && (s.awaitsPort() || s.ContainerID != "" && f.awaitsName(s.Main)) {
			f.settled = false
			continue
		}
		if s.ContainerID == "" {
			sites = append(sites, s)
			continue
		}
		if !probe.SameNetwork(s.Main.PID) {
			f.reach(&s)
		}
		// With only an id that changes, a port is the better key.
		if s.Container != nil || !strings.HasPrefix(s.Endpoint.URL, "http://127.") || s.Endpoint.Dial != nil {
			s.Key = s.ContainerName()
		}
		if i := slices.IndexFunc(sites, func(other Location) bool { return other.ContainerID == s.ContainerID }); i >= 0 {
			s.Key += ":" + strconv.Itoa(cmp.Or(s.Main.Launch.Port, s.Main.PID))
			s.Alone, s.Owns, sites[i].Alone, sites[i].Owns = false, false, false, false
		}
		s.Label = "(" + s.runtime() + " " + s.ContainerName() + ")"
		if problems, _ := f.containers.Problems(); s.Container == nil {
			s.Notes = append(s.Notes, sample.Note{Code: sample.NoteNoDaemon, Message: "Its container's name and log cannot be read: " +
				append(problems, "no daemon has told of it; llmtop doctor says why")[0] + "."})
		} else if s.Alone {
			s.Name = s.Container.Name + " (" + s.runtime() + ")"
		}
		sites = append(sites, s)
	}
	for _, c := range tracked {
		if c.Running && c.Engine != nil && !c.Visible {
			sites = append(sites, f.containerLocation(c))
		}
	}
	for i, s := range sites {
		if s.Container != nil && s.Container.Paused {
			sites[i].Problem = "its container is paused"
		}
	}
	return sites
}

func (f *Finder) awaitsName(p *Process) bool {
	select {
	case <-f.containers.Ready():
		if _, working := f.containers.Problems(); working == 0 {
			return false
		}
	default:
	}
	if p.noticed.IsZero() {
		p.noticed = time.Now()
	}
	return time.Since(p.noticed) < namingTime
}

// reach finds a way to a server in another network: a published port, the bridge, or its namespace.
func (f *Finder) reach(s *Location) {
	p := s.Main
	launch := p.Launch
	if s.Container != nil && s.Container.Engine == p.Engine { // which has the environment that we may not read
		launch.Port = cmp.Or(launch.Port, s.Container.Launch.Port)
	}
	inner, ok := innerListener(netns.Listeners(p.PID), launch, s.Workers)
	if !ok {
		f.settled = false
		inner = netip.AddrPortFrom(netip.IPv4Unspecified(), uint16(cmp.Or(launch.Port, launch.DefaultPort)))
	}
	s.Problem, s.InnerPort = "", int(inner.Port())
	if !inner.Addr().IsLoopback() {
		if s.Container != nil {
			if url := publishedURL(s.Container, p, s.InnerPort); url != "" {
				s.Endpoint.URL = url
				return
			}
		}
		if address, ok := netns.BridgeAddress(p.PID); ok {
			s.Endpoint.URL = p.urlAt(address.String(), s.InnerPort)
			return
		}
	}
	if netns.CanEnter(p.PID) {
		s.Endpoint.URL, s.Endpoint.Dial = p.urlAt(inner.Addr().String(), s.InnerPort), netns.Dialer(p.PID)
	} else {
		s.Notes = append(s.Notes, unreachable)
	}
}

var unreachable = sample.Note{Code: sample.NoteNoPort, Message: "Its port is out of reach, so only its processes and its log are read: publish the port, and have it listen on 0.0.0.0."}

func innerListener(listeners []netip.AddrPort, launch engines.Launch, workers []*Process) (netip.AddrPort, bool) {
	if i := slices.IndexFunc(listeners, func(l netip.AddrPort) bool { return int(l.Port()) == cmp.Or(launch.Port, launch.DefaultPort) }); i >= 0 {
		return listeners[i], true
	}
	// Docker's DNS listens at 127.0.0.11, and runners on the loopback.
	listeners = slices.DeleteFunc(listeners, func(l netip.AddrPort) bool {
		return l.Addr().IsLoopback() || slices.ContainsFunc(workers, func(w *Process) bool { return w.Launch.Port == int(l.Port()) })
	})
	if launch.Port != 0 || len(listeners) != 1 {
		return netip.AddrPort{}, false
	}
	return listeners[0], true
}

// publishedURL is where a container's inner port can be reached, or empty.
func publishedURL(c *containerwatch.Container, p *Process, port int) string {
	outer, ok := c.Published[port]
	if c.HostNetwork {
		outer, ok = netip.AddrPortFrom(netip.Addr{}, uint16(port)), port != 0
	}
	machine := c.Daemon.Machine()
	switch {
	case !ok, machine != "" && outer.Addr().IsLoopback():
		return ""
	case machine != "":
		local := p.urlAt("", int(outer.Port()))
		return strings.Replace(local, "127.0.0.1:"+strconv.Itoa(int(outer.Port())), net.JoinHostPort(machine, strconv.Itoa(int(outer.Port()))), 1)
	}
	return p.urlAt(outer.Addr().String(), int(outer.Port()))
}

// containerSite is all that a daemon tells of a server.
func (f *Finder) containerLocation(c *containerwatch.Container) Location {
	s := Location{Key: c.Name, Scope: Scope{Container: c, ContainerID: c.ID, Owns: true, Alone: true}}
	if s.Name = c.Name + " (" + s.runtime() + ")"; c.Visible {
		s.Group = cgroup.Machine().Of(c.PID).Container()
		for _, p := range f.table.Tree(c.PID) {
			s.PIDs = append(s.PIDs, p.PID)
		}
		if first, ok := f.table.Get(c.PID); ok {
			if _, _, server := f.recognise(c.Args, nil); server {
				s.becoming = first.Instance()
			}
		}
	}
	port := cmp.Or(c.Launch.Port, c.Launch.DefaultPort)
	if _, ok := c.Published[port]; !ok && !c.HostNetwork && len(c.Published) == 1 {
		port = slices.Collect(maps.Keys(c.Published))[0]
	}
	switch s.Endpoint.URL = publishedURL(c, &Process{Launch: c.Launch}, port); {
	case s.Endpoint.URL != "":
		s.Endpoint.Insecure = c.Launch.TLS && c.Daemon.Machine() == ""
	case c.Engine != nil:
		s.Notes = []sample.Note{unreachable}
	default:
		s.Problem = "no server is known to run in it: name its port as the target"
	}
	return s
}

// namedContainerSite is the site of a docker://NAME target.
func (f *Finder) namedContainerLocation(name string, local []Location) Location {
	if i := slices.IndexFunc(local, func(s Location) bool {
		return s.ContainerID != "" && containerwatch.Is(name, s.ContainerID, s.ContainerName())
	}); i >= 0 {
		return local[i]
	}
	s := Location{Name: name + " (docker)", Problem: "no such container"}
	tracked := f.containers.Containers()
	var running []string
	for _, c := range tracked {
		if c.Running && len(running) < 5 {
			running = append(running, c.Name)
		}
	}
	if running != nil {
		s.Problem += "; servers run in " + strings.Join(running, ", ")
	}
	i := slices.IndexFunc(tracked, func(c *containerwatch.Container) bool { return containerwatch.Is(name, c.ID, c.Name) })
	problems, working := f.containers.Problems()
	select {
	case <-f.containers.Ready():
	default:
		s.Pending = i < 0
	}
	switch {
	case i >= 0 && tracked[i].Running:
		s = f.containerLocation(tracked[i])
	case len(problems) > 0:
		s.Problem = problems[0]
	case i >= 0:
		s = f.containerLocation(tracked[i]).Ended()
		s.Problem = fmt.Sprintf("its container is not running (exit code %d)", tracked[i].ExitCode)
	case working == 0:
		s.Problem = "no Docker or Podman daemon was found: start one, or set DOCKER_HOST"
	}
	return s
}
