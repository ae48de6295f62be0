package collect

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

	"llmtop/internal/collect/fleet"
	"llmtop/internal/engines"
	"llmtop/internal/probe"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/probe/netns"
	"llmtop/internal/sample"
)

// A server in a container waits this long for its daemon to name it, so that its id holds.
const namingTime = time.Second

// home is the container, unit or cgroup that a server runs in.
type home struct {
	// container is nil where no daemon tells of the one with this id.
	container   *fleet.Container
	containerID string
	unit        string
	group       cgroup.Group
	// owns is set when it exists to run this server, and alone when it holds no other.
	owns, alone bool
}

func (h home) containerName() string {
	if h.container != nil {
		return h.container.Name
	}
	return h.containerID[:min(12, len(h.containerID))]
}

func (h home) runtime() string {
	if strings.Contains(h.group.Path, "libpod") || h.container != nil && strings.Contains(h.container.Daemon.Address, "podman") {
		return "podman"
	}
	if strings.Contains(h.group.Path, "docker") || h.container != nil {
		return "docker"
	}
	return "container"
}

// homeOf ties a process to what it runs in. The container that llmtop is in counts only for its limit.
func (f *finder) homeOf(p probe.Process, tracked []*fleet.Container) home {
	h := home{group: cgroup.Machine().Of(p.PID)}
	id := cgroup.ContainerID(h.group.Path)
	if id == "" || id == cgroup.ContainerID(cgroup.Machine().Of(os.Getpid()).Path) {
		// A login's shell can be in a unit too, such as sshd's.
		unit, _ := cgroup.Unit(h.group.Path)
		parent, _ := f.table.Get(p.Parent)
		if h.owns = unit != "" && (parent.Name == "systemd" || fleet.EngineNamed(f.config.Engines, unit) != ""); h.owns {
			h.unit = sample.Clean(unit)
		}
		return h
	}
	h.containerID, h.group, h.owns, h.alone = id, h.group.Container(), true, true
	if i := slices.IndexFunc(tracked, func(c *fleet.Container) bool { return c.ID == id && c.Running }); i >= 0 {
		h.container = tracked[i]
		h.owns = p.PID == h.container.PID || f.table.Descends(p, h.container.PID)
	} else {
		f.fleet.Want(id)
	}
	return h
}

// withContainers names and locates the local servers that are in containers, and adds those whose processes are out of sight.
func (f *finder) withContainers(local []site) []site {
	tracked := f.fleet.Containers()
	var sites []site
	for _, s := range local {
		s.home = f.homeOf(s.main.Process, tracked)
		if s.container == nil && (s.awaitsPort() || s.containerID != "" && f.awaitsName(s.main)) {
			f.settled = false
			continue
		}
		if s.containerID == "" {
			sites = append(sites, s)
			continue
		}
		if !probe.SameNetwork(s.main.PID) {
			f.reach(&s)
		}
		// With only an id that changes, a port is the better key.
		if s.container != nil || !strings.HasPrefix(s.endpoint.URL, "http://127.") || s.endpoint.Dial != nil {
			s.key = s.containerName()
		}
		if i := slices.IndexFunc(sites, func(other site) bool { return other.containerID == s.containerID }); i >= 0 {
			s.key += ":" + strconv.Itoa(cmp.Or(s.main.launch.Port, s.main.PID))
			s.alone, s.owns, sites[i].alone, sites[i].owns = false, false, false, false
		}
		s.label = "(" + s.runtime() + " " + s.containerName() + ")"
		if problems, _ := f.fleet.Problems(); s.container == nil {
			s.notes = append(s.notes, sample.Note{Code: "no_daemon", Message: "Its container's name and log cannot be read: " +
				append(problems, "no daemon has told of it; llmtop doctor says why")[0] + "."})
		} else if s.alone {
			s.name = s.container.Name + " (" + s.runtime() + ")"
		}
		sites = append(sites, s)
	}
	for _, c := range tracked {
		if c.Running && c.Engine != nil && !c.Visible {
			sites = append(sites, f.containerSite(c))
		}
	}
	for i, s := range sites {
		if s.container != nil && s.container.Paused {
			sites[i].problem = "its container is paused"
		}
	}
	return sites
}

func (f *finder) awaitsName(p *program) bool {
	select {
	case <-f.fleet.Ready():
		if _, working := f.fleet.Problems(); working == 0 {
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
func (f *finder) reach(s *site) {
	p := s.main
	launch := p.launch
	if s.container != nil && s.container.Engine == p.engine { // which has the environment that we may not read
		launch.Port = cmp.Or(launch.Port, s.container.Launch.Port)
	}
	inner, ok := innerListener(netns.Listeners(p.PID), launch, s.workers)
	if !ok {
		f.settled = false
		inner = netip.AddrPortFrom(netip.IPv4Unspecified(), uint16(cmp.Or(launch.Port, launch.DefaultPort)))
	}
	s.problem, s.innerPort = "", int(inner.Port())
	if !inner.Addr().IsLoopback() {
		if s.container != nil {
			if url := publishedURL(s.container, p, s.innerPort); url != "" {
				s.endpoint.URL = url
				return
			}
		}
		if address, ok := netns.BridgeAddress(p.PID); ok {
			s.endpoint.URL = p.urlAt(address.String(), s.innerPort)
			return
		}
	}
	if netns.CanEnter(p.PID) {
		s.endpoint.URL, s.endpoint.Dial = p.urlAt(inner.Addr().String(), s.innerPort), netns.Dialer(p.PID)
	} else {
		s.notes = append(s.notes, unreachable)
	}
}

var unreachable = sample.Note{Code: "no_port", Message: "Its port is out of reach, so only its processes and its log are read: publish the port, and have it listen on 0.0.0.0."}

func innerListener(listeners []netip.AddrPort, launch engines.Launch, workers []*program) (netip.AddrPort, bool) {
	if i := slices.IndexFunc(listeners, func(l netip.AddrPort) bool { return int(l.Port()) == cmp.Or(launch.Port, launch.DefaultPort) }); i >= 0 {
		return listeners[i], true
	}
	// Docker's DNS listens at 127.0.0.11, and runners on the loopback.
	listeners = slices.DeleteFunc(listeners, func(l netip.AddrPort) bool {
		return l.Addr().IsLoopback() || slices.ContainsFunc(workers, func(w *program) bool { return w.launch.Port == int(l.Port()) })
	})
	if launch.Port != 0 || len(listeners) != 1 {
		return netip.AddrPort{}, false
	}
	return listeners[0], true
}

// publishedURL is where a container's inner port can be reached, or empty.
func publishedURL(c *fleet.Container, p *program, port int) string {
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
func (f *finder) containerSite(c *fleet.Container) site {
	s := site{key: c.Name, home: home{container: c, containerID: c.ID, owns: true, alone: true}}
	if s.name = c.Name + " (" + s.runtime() + ")"; c.Visible {
		s.group = cgroup.Machine().Of(c.PID).Container()
		for _, p := range f.table.Tree(c.PID) {
			s.pids = append(s.pids, p.PID)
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
	switch s.endpoint.URL = publishedURL(c, &program{launch: c.Launch}, port); {
	case s.endpoint.URL != "":
		s.endpoint.Insecure = c.Launch.TLS && c.Daemon.Machine() == ""
	case c.Engine != nil:
		s.notes = []sample.Note{unreachable}
	default:
		s.problem = "no server is known to run in it: name its port as the target"
	}
	return s
}

// namedContainerSite is the site of a docker://NAME target.
func (f *finder) namedContainerSite(name string, local []site) site {
	if i := slices.IndexFunc(local, func(s site) bool {
		return s.containerID != "" && fleet.Is(name, s.containerID, s.containerName())
	}); i >= 0 {
		return local[i]
	}
	s := site{name: name + " (docker)", problem: "no such container"}
	tracked := f.fleet.Containers()
	var running []string
	for _, c := range tracked {
		if c.Running && len(running) < 5 {
			running = append(running, c.Name)
		}
	}
	if running != nil {
		s.problem += "; servers run in " + strings.Join(running, ", ")
	}
	i := slices.IndexFunc(tracked, func(c *fleet.Container) bool { return fleet.Is(name, c.ID, c.Name) })
	problems, working := f.fleet.Problems()
	select {
	case <-f.fleet.Ready():
	default:
		s.pending = i < 0
	}
	switch {
	case i >= 0 && tracked[i].Running:
		s = f.containerSite(tracked[i])
	case len(problems) > 0:
		s.problem = problems[0]
	case i >= 0:
		s = f.containerSite(tracked[i]).ended()
		s.problem = fmt.Sprintf("its container is not running (exit code %d)", tracked[i].ExitCode)
	case working == 0:
		s.problem = "no Docker or Podman daemon was found: start one, or set DOCKER_HOST"
	}
	return s
}
