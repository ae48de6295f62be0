package discover

import (
	"context"
	"slices"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/engines"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/probe/containers"
	"llmtop/internal/probe/systemd"
)

// A container daemon that hangs holds up the answer no longer than this.
const daemonPatience = 2 * time.Second

// Environment looks once for the server behind a URL, and reads its variables, which can hold secrets.
// Another user's process keeps them to itself, but its container's daemon or its unit can tell them.
func Environment(ctx context.Context, all []engines.Engine, url string) (env []string, known bool) {
	if !AddressOf(url).IsLocal() {
		return nil, false
	}
	l := locateOnce(ctx, all, url)
	switch {
	case l.MayForward:
		return nil, false
	case l.Main != nil && len(l.Main.Env) > 0:
		return l.Main.Env, true
	case l.Container != nil:
		return l.Container.Env, true
	}
	_, ofAUser := cgroup.Unit(l.Group.Path)
	if l.Unit == "" || ofAUser || !systemd.Runs() {
		return nil, false
	}
	units, err := systemd.Show(ctx, l.Unit, false)
	if err != nil || len(units) != 1 || units[0].HasEnvFiles {
		return nil, false
	}
	return units[0].Env, true
}

func locateOnce(ctx context.Context, all []engines.Engine, url string) Location {
	localDaemons := func() []containers.Host {
		return slices.DeleteFunc(containers.Hosts("/"), func(h containers.Host) bool { return h.Machine() != "" })
	}
	watcher := containerwatch.New(containerwatch.Options{Engines: all, Hosts: localDaemons, Changed: func() {}, Alarm: func() {}})
	ctx, stop := context.WithTimeout(ctx, daemonPatience)
	defer stop()
	crash.Go(func() { watcher.Run(ctx) })
	select {
	case <-watcher.Ready():
	case <-ctx.Done():
	}
	finder := NewFinder(Options{Engines: all}, watcher)
	finder.table.Scan()
	return finder.targetLocation(Target{URL: url}, finder.withContainers(finder.localLocations()))
}
