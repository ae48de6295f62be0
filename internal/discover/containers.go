package discover

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/probe"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/sample"
)

const (
	// A server in a container waits this long for its daemon to name it, so that its key holds.
	namingTime = time.Second
	// A process gets this long to open its port before it is shown without one.
	openingTime = 8 * time.Second
)

// withContainers names and locates the local servers that are in containers or other
// networks, and adds those whose processes are out of sight.
func (f *Finder) withContainers(local []Location) []Location {
	tracked := f.containers.Containers()
	var all []Location
	for _, l := range local {
		l.Scope = f.scopeOf(l.Main.Process, tracked)
		if f.keyMayChange(l) {
			f.settled = false
			continue
		}
		switch {
		case l.ContainerID != "":
			f.placeInContainer(&l, all)
		case l.Main.Launch.Socket == "" && !probe.SameNetwork(l.Main.PID):
			f.placeInOtherNetwork(&l, all)
		}
		all = append(all, l)
	}
	for _, c := range tracked {
		if c.Running && c.Engine != nil && !c.Visible {
			all = append(all, f.containerLocation(c))
		}
	}
	for i, l := range all {
		if l.Container != nil && l.Container.Paused {
			all[i].Problem = "its container is paused"
		}
	}
	return all
}

// keyMayChange is true for a new server whose key is not final: it may soon get a port, or a container's name.
func (f *Finder) keyMayChange(l Location) bool {
	if l.Container != nil {
		return false
	}
	pid := l.Main.PID
	awaitsPort := l.Endpoint.URL == "" && probe.SameNetwork(pid) && time.Since(probe.Began(pid)) < openingTime
	if awaitsPort {
		return true
	}
	return l.ContainerID != "" && f.awaitsName(l.Main)
}

func (f *Finder) daemonsAnswered() bool {
	select {
	case <-f.containers.Ready():
		return true
	default:
		return false
	}
}

func (f *Finder) awaitsName(p *Process) bool {
	answered := f.daemonsAnswered()
	_, working := f.containers.Problems()
	if answered && working == 0 {
		return false
	}
	if p.noticed.IsZero() {
		p.noticed = time.Now()
	}
	return time.Since(p.noticed) < namingTime
}

func (f *Finder) placeInContainer(l *Location, earlier []Location) {
	switch {
	case l.Main.Launch.Socket != "":
		reachSocket(l)
	case !probe.SameNetwork(l.Main.PID):
		f.reach(l)
	}
	// With only an id that changes, a port is the better key.
	hasOurPort := strings.HasPrefix(l.Endpoint.URL, "http://127.") && l.Endpoint.Dial == nil
	if l.Container != nil || !hasOurPort {
		l.Key = l.ContainerName()
	}
	i := slices.IndexFunc(earlier, func(other Location) bool { return other.ContainerID == l.ContainerID })
	if i >= 0 {
		l.Key += ":" + strconv.Itoa(cmp.Or(l.Main.Launch.Port, l.Main.PID))
		l.Alone, l.Owns = false, false
		earlier[i].Alone, earlier[i].Owns = false, false
	}
	l.Label = "(" + l.runtime() + " " + l.ContainerName() + ")"
	switch {
	case l.Container == nil:
		problems, _ := f.containers.Problems()
		why := cmp.Or(cmp.Or(problems...), "no daemon has told of it; llmtop doctor says why")
		l.Notes = append(l.Notes, sample.Note{
			Code: sample.NoteNoDaemon, Message: "Its container's name and log cannot be read: " + why + ".",
		})
	case l.Alone:
		l.Name = l.Container.Name + " (" + l.runtime() + ")"
	}
}

// placeInOtherNetwork is for a server in a system container, or in a unit with PrivateNetwork=yes.
// Its port means nothing out here, so it goes by the name of what it runs in.
func (f *Finder) placeInOtherNetwork(l *Location, earlier []Location) {
	f.reach(l)
	kind, guest := guestOf(l.Group.Path)
	switch {
	case guest != "":
		l.Key, l.Label = kind+"-"+guest, "("+kind+" "+guest+")"
	case l.Unit != "":
		l.Key, l.Label = l.Unit, "("+l.Unit+")"
	default:
		l.Key, l.Label = pidNames(l.Main.PID)
	}
	if slices.ContainsFunc(earlier, func(other Location) bool { return other.Key == l.Key }) {
		port := ":" + strconv.Itoa(l.InnerPort)
		l.Key, l.Label = l.Key+port, port+" "+l.Label
	}
}

// containerLocation is all that a daemon tells of a server.
func (f *Finder) containerLocation(c *containerwatch.Container) Location {
	l := Location{Key: c.Name, Scope: Scope{Container: c, ContainerID: c.ID, Owns: true, Alone: true}}
	l.Name = c.Name + " (" + l.runtime() + ")"
	if c.Visible {
		l.Group = cgroup.Machine().Of(c.PID).Container()
		for _, p := range f.table.Tree(c.PID) {
			l.PIDs = append(l.PIDs, p.PID)
		}
		first, running := f.table.Get(c.PID)
		_, _, isServer := f.recognise(c.Args, nil)
		if isServer && running {
			l.becoming = first.Instance()
		}
	}
	port := likelyPort(c.Launch, c)
	_, published := c.Published[port]
	if !published && !c.HostNetwork && len(c.Published) == 1 {
		port = slices.Collect(maps.Keys(c.Published))[0]
	}
	if c.Launch.Socket == "" { // else a published port is that of a program in front of it
		l.Endpoint.URL = publishedURL(c, c.Launch, port)
	}
	switch {
	case l.Endpoint.URL != "":
		l.Endpoint.Insecure = c.Launch.TLS && c.Daemon.Machine() == ""
	case c.Engine != nil:
		l.Notes = []sample.Note{portOutOfReach}
	default:
		l.Problem = "no server is known to run in it: name its port as the target"
	}
	return l
}

// namedContainerLocation is that of a docker://NAME target.
func (f *Finder) namedContainerLocation(name string, local []Location) Location {
	for _, l := range local {
		if l.ContainerID != "" && containerwatch.Is(name, l.ContainerID, l.ContainerName()) {
			return l
		}
	}
	answered := f.daemonsAnswered()
	tracked := f.containers.Containers()
	i := slices.IndexFunc(tracked, func(c *containerwatch.Container) bool { return containerwatch.Is(name, c.ID, c.Name) })
	problems, working := f.containers.Problems()
	l := Location{Name: name + " (docker)", Pending: i < 0 && !answered}
	switch {
	case i >= 0 && tracked[i].Running:
		l = f.containerLocation(tracked[i])
	case len(problems) > 0:
		l.Problem = problems[0]
	case i >= 0:
		l = f.containerLocation(tracked[i]).Ended()
		l.Problem = fmt.Sprintf("its container is not running (exit code %d)", tracked[i].ExitCode)
	case working == 0:
		l.Problem = "no Docker or Podman daemon was found: start one, or set DOCKER_HOST"
	default:
		l.Problem = noSuchContainer(tracked)
	}
	return l
}

func noSuchContainer(tracked []*containerwatch.Container) string {
	var running []string
	for _, c := range tracked {
		if c.Running && len(running) < 5 {
			running = append(running, c.Name)
		}
	}
	if running == nil {
		return "no such container"
	}
	return "no such container; servers run in " + strings.Join(running, ", ")
}
