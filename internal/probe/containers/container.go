package containers

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"llmtop/internal/probe/cgroup"
)

// Summary is a container in a list.
type Summary struct {
	ID, Name, Image string
	// Command is the command line, joined by spaces.
	Command string
	Running bool
}

// List returns all containers, stopped ones too.
func (d *Daemon) List(ctx context.Context) ([]Summary, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := d.api.ContainerList(ctx, client.ContainerListOptions{All: true})
	list := make([]Summary, len(reply.Items))
	for i, c := range reply.Items {
		list[i] = Summary{ID: c.ID, Image: c.Image, Command: c.Command, Running: c.State == container.StateRunning || c.State == container.StatePaused}
		for _, name := range c.Names {
			name = strings.TrimPrefix(name, "/")
			if !strings.Contains(name, "/") { // the others are links
				list[i].Name = name
			}
		}
	}
	return list, err
}

// Container is one container's set-up and state. Args and Env can hold secrets.
type Container struct {
	ID, Name, Image string
	Args, Env       []string
	TTY             bool
	// AutoRemove is set for one that goes when it stops.
	AutoRemove bool
	// HostNetwork is set for a container that has no network of its own.
	HostNetwork bool
	// Published maps inner TCP ports to where the daemon's machine offers them.
	Published map[int]netip.AddrPort
	// MemoryLimit is zero for none.
	MemoryLimit int64
	// Mounts maps its folders and files to their paths on the daemon's machine.
	Mounts map[string]string

	Running, Paused bool
	// PID is of the main process, on the daemon's machine.
	PID               int
	Started, Finished time.Time
	ExitCode          int
	// OOMKilled says that some process was killed in the last run, not that the run ended so.
	OOMKilled bool
	Restarts  int64
}

// Inspect takes a container's id or name.
func (d *Daemon) Inspect(ctx context.Context, id string) (Container, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := d.api.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	if err != nil {
		return Container{}, err
	}
	r := reply.Container
	if r.State == nil || r.Config == nil {
		return Container{}, errors.New("describes a container without its state")
	}
	active := r.State.Running && !r.State.Restarting
	c := Container{
		ID: r.ID, Name: strings.TrimPrefix(r.Name, "/"), Image: r.Config.Image,
		Args: append([]string{r.Path}, r.Args...), Env: r.Config.Env, TTY: r.Config.Tty,
		Running: active || r.State.Paused, Paused: r.State.Paused, PID: r.State.Pid,
		ExitCode: r.State.ExitCode, OOMKilled: r.State.OOMKilled, Restarts: int64(r.RestartCount),
		Published: map[int]netip.AddrPort{},
	}
	c.Started, _ = time.Parse(time.RFC3339Nano, r.State.StartedAt) // zero if it never ran
	c.Finished, _ = time.Parse(time.RFC3339Nano, r.State.FinishedAt)
	if h := r.HostConfig; h != nil {
		c.HostNetwork, c.MemoryLimit, c.AutoRemove = h.NetworkMode.IsHost(), h.Memory, h.AutoRemove
	}
	c.Mounts = map[string]string{}
	for _, mount := range r.Mounts {
		c.Mounts[path.Clean(mount.Destination)] = mount.Source
	}
	if r.NetworkSettings != nil {
		c.addresses(r.NetworkSettings)
	}
	return c, nil
}

// Outside gives the path on the daemon's machine of a file that is mounted into the container.
func (c *Container) Outside(file string) (outside string, mounted bool) {
	file = path.Clean(file)
	for inner := file; inner != "/" && inner != "."; inner = path.Dir(inner) {
		source, found := c.Mounts[inner]
		if found {
			return source + strings.TrimPrefix(file, inner), source != "" // a tmpfs has no source
		}
	}
	return "", false
}

func (c *Container) addresses(settings *container.NetworkSettings) {
	for inner, bindings := range settings.Ports {
		for _, b := range bindings {
			port, err := strconv.ParseUint(b.HostPort, 10, 16)
			old, known := c.Published[int(inner.Num())]
			hasIPv4 := known && !old.Addr().Is6()
			if err == nil && inner.Proto() == "tcp" && !hasIPv4 {
				c.Published[int(inner.Num())] = netip.AddrPortFrom(b.HostIP, uint16(port))
			}
		}
	}
}

// Commands returns the command lines of a container's processes. The daemon runs ps for it, outside the container.
func (d *Daemon) Commands(ctx context.Context, id string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := d.api.ContainerTop(ctx, id, client.ContainerTopOptions{})
	column := slices.IndexFunc(reply.Titles, func(title string) bool { return title == "CMD" || title == "COMMAND" })
	var commands []string
	for _, row := range reply.Processes {
		if column >= 0 && column < len(row) {
			commands = append(commands, strings.Join(row[column:], " "))
		}
	}
	return commands, err
}

// Stats is what a container takes.
type Stats struct {
	cgroup.Memory
	// CPU is cumulative.
	CPU time.Duration
}

// Stats asks the daemon, which can take a second.
func (d *Daemon) Stats(ctx context.Context, id string) (Stats, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := d.api.ContainerStats(ctx, id, client.ContainerStatsOptions{})
	if err != nil {
		return Stats{}, err
	}
	defer reply.Body.Close()
	var s container.StatsResponse
	if err := json.NewDecoder(io.LimitReader(reply.Body, 1<<20)).Decode(&s); err != nil {
		return Stats{}, err
	}
	if s.MemoryStats.Usage == 0 {
		return Stats{}, errors.New("has no figures for the container")
	}
	memory := cgroup.Split(int64(s.MemoryStats.Usage), func(key string) (int64, bool) {
		n, ok := s.MemoryStats.Stats[key]
		return int64(n), ok
	})
	return Stats{Memory: memory, CPU: time.Duration(s.CPUStats.CPUUsage.TotalUsage)}, nil
}

// Files hands on the small files under one of a container's folders, with their paths below it.
func (d *Daemon) Files(ctx context.Context, id, dir string, file func(below string, content []byte)) error {
	// Nothing waits for this, and it is often asked for just after a kill, when the machine is slowest.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return d.eachFile(ctx, id, dir, func(header *tar.Header, content []byte) {
		_, below, _ := strings.Cut(header.Name, "/")
		switch header.Typeflag {
		case tar.TypeReg:
			file(below, content)
		case tar.TypeSymlink: // Ollama's manifests are relative links to its blobs
			target := path.Join(dir, path.Dir(below), header.Linkname)                                  //nolint:gosec // a path in the container, which is only read
			_ = d.eachFile(ctx, id, target, func(_ *tar.Header, linked []byte) { file(below, linked) }) // it can lead nowhere
		}
	})
}

func (d *Daemon) eachFile(ctx context.Context, id, source string, visit func(*tar.Header, []byte)) error {
	reply, err := d.api.CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: source})
	if err != nil {
		return err
	}
	defer reply.Content.Close()
	for archive := tar.NewReader(io.LimitReader(reply.Content, 4<<20)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		content, err := io.ReadAll(io.LimitReader(archive, 64<<10))
		if err != nil {
			return err
		}
		visit(header, content)
	}
}
