package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/live"
	"llmtop/internal/monitor"
	"llmtop/internal/remote"
	"llmtop/internal/sample"
)

// CutFarServers splits each target like ssh://host/8080 into ssh://host, to be watched, and 8080, to be swept there.
func CutFarServers(args []string) (targets, picked []string) {
	for _, arg := range args {
		if remote.IsTarget(arg) {
			host, server, _ := strings.Cut(arg[len("ssh://"):], "/")
			server = strings.Trim(server, "/")
			if server != "" {
				arg, picked = "ssh://"+host, append(picked, server)
			}
		}
		targets = append(targets, arg)
	}
	return targets, picked
}

// Choice is what a command line says of the servers to sweep.
type Choice struct {
	// Named is set if it has any target. Naming an ssh host does not name its servers: that takes Picked, from CutFarServers.
	Named  bool
	Picked []string
}

// StartAndSweep starts the session, waits for its servers to load, runs the plan on the chosen ones, and stops.
// It writes the plan's warnings to messages, and goes on.
func (s *Session) StartAndSweep(ctx context.Context, plan bench.Plan, choice Choice, messages io.Writer, progress func(bench.Progress)) (record.Run, error) {
	sweeper, err := s.Sweeps()
	if err != nil {
		return record.Run{}, err
	}
	settling, settled := context.WithCancel(ctx)
	defer settled()
	snapshots := s.Subscribe(settling)
	// Watching goes on after Ctrl-C: the sweep checks each model that it loads again against the new runner's flags.
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer s.Start(watching)()
	defer stopWatching()
	snapshot := live.Loaded(settling, snapshots, plan.Timeout, func(name string) { fmt.Fprintf(messages, "waiting for %s to load\n", name) })
	settled()
	if ctx.Err() != nil {
		return record.Run{}, ctx.Err()
	}
	isFar := func(host string) bool { return s.Link(host) != nil }
	plan.Servers, err = chooseServers(snapshot, choice.Named, choice.Picked, isFar)
	if err != nil {
		return record.Run{}, err
	}
	warnings, err := sweeper.CheckSweep(ctx, plan)
	if err != nil {
		return record.Run{}, err
	}
	for _, warning := range warnings {
		fmt.Fprintln(messages, warning.Message)
	}
	return sweeper.Sweep(ctx, plan, progress)
}

// chooseServers gives the ids of the servers to sweep. It refuses several unless the user named them.
func chooseServers(s monitor.Snapshot, named bool, picked []string, far func(host string) bool) ([]string, error) {
	var ids, names, there []string
	var problem error
	for _, host := range s.Hosts {
		if host.Problem != nil {
			problem = fmt.Errorf("%s: %s", host.Name, *host.Problem)
		}
	}
	missing := slices.Clone(picked)
	for _, e := range s.Servers {
		key := sample.ParseServerID(e.ID).Key
		if far(e.Host) {
			there = append(there, "ssh://"+e.ID)
			if len(picked) > 0 && !slices.Contains(picked, key) {
				continue
			}
			named = len(picked) > 0
			missing = slices.DeleteFunc(missing, func(m string) bool { return m == key })
		}
		switch {
		case e.Problem != nil && e.Model == nil:
			problem = fmt.Errorf("%s: %s", e.Name, *e.Problem)
		case !slices.Contains(ids, e.ID):
			ids, names = append(ids, e.ID), append(names, e.Name)
		}
	}
	farList := strings.Join(slices.Compact(there), ", ")
	problemMatters := named || len(ids) == 0
	switch {
	case problem != nil && problemMatters:
		return nil, problem
	case len(missing) > 0 && farList != "":
		return nil, UsageError{fmt.Errorf("found no server %q there, but %s", missing[0], farList)}
	case len(ids) == 0:
		return nil, errors.New("found no server: start one, or name one, as in `llmtop bench host:8080`")
	case len(ids) > 1 && !named && farList != "":
		return nil, UsageError{fmt.Errorf("found %s: name the ones to sweep, as in %s", strings.Join(names, ", "), farList)}
	case len(ids) > 1 && !named:
		return nil, UsageError{fmt.Errorf("found %s: name the ones to sweep, by port or address", strings.Join(names, ", "))}
	}
	return ids, nil
}
