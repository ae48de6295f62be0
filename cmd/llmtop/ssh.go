package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"llmtop/internal/child"
	"llmtop/internal/discover"
	"llmtop/internal/live"
	"llmtop/internal/probe"
	"llmtop/internal/remote"
	"llmtop/internal/replay"
	"llmtop/internal/sample"
)

// remoteSources connects to the ssh:// targets, while ssh can still prompt on the terminal.
func (a *app) remoteSources(cmd *cobra.Command, named []discover.Target) ([]live.Source, error) {
	targets, options, err := a.sshPlan(named)
	if err != nil {
		return nil, usage(err)
	}
	options.Messages = cmd.ErrOrStderr()
	a.history.links = remote.Connect(cmd.Context(), targets, options)
	var sources []live.Source
	var unfit []error
	for _, link := range a.history.links {
		sources = append(sources, link)
		if _, err := link.Opened(); remote.Unfit(err) {
			unfit = append(unfit, fmt.Errorf("%s: %w", link.Name, err))
		}
	}
	// Among machines that work, one that cannot is a row that says why.
	if len(unfit) > 0 && (len(unfit) == len(sources) || options.Install) {
		return nil, errors.Join(unfit...)
	}
	return sources, cmd.Context().Err()
}

func (a *app) sshPlan(named []discover.Target) (targets []remote.Target, options remote.Options, err error) {
	o := a.history
	options = remote.Options{Interval: a.interval, BandwidthGBs: a.devices.gbs, Install: o.install, From: o.from}
	switch info, err := os.Stat(o.from); {
	case o.from != "" && !o.install:
		return nil, options, errors.New("--from names the file for --install: add --install")
	case o.install && len(named) == 0:
		return nil, options, errors.New("--install needs a target such as ssh://gpu-box")
	case o.from != "" && (err != nil || !info.Mode().IsRegular()):
		return nil, options, fmt.Errorf("--from %s is no file: name a build of llmtop", o.from)
	case len(named) == 0:
		return nil, options, nil
	}
	if options.SSH, err = child.Split(cmp.Or(o.ssh, os.Getenv("LLMTOP_SSH"), "ssh")); err != nil {
		return nil, options, fmt.Errorf(`--ssh or LLMTOP_SSH is no command such as "ssh -F FILE": %w`, err)
	}
	var urls []string
	for _, t := range named {
		urls = append(urls, t.URL)
	}
	if targets, err = remote.ParseTargets(urls, probe.Hostname()); len(targets) == len(named) {
		for i, t := range named {
			free := !slices.ContainsFunc(targets, func(other remote.Target) bool { return other.Name == t.Name })
			if free && t.Name != "" && t.Name != probe.Hostname() && !strings.Contains(t.Name, "/") {
				targets[i].Name = t.Name
			}
		}
	}
	return targets, options, err
}

func (a *app) agentCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "agent",
		Short:  "The far end of an ssh:// target",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// When the link drops, a sweep must still put the server's models back.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			// Two machines whose configs name each other would connect without end.
			a.config.servers = slices.DeleteFunc(a.config.servers, func(t discover.Target) bool { return remote.IsTarget(t.URL) })
			begin := func(hello remote.Hello, emit func(sample.Sample)) (func(context.Context), map[string]remote.Handler, error) {
				if checkInterval(hello.Interval) == nil {
					a.interval = hello.Interval
				}
				a.devices.gbs = hello.BandwidthGBs
				loop, err := a.newLoop(cmd, nil)
				if err != nil {
					return nil, nil, err
				}
				loop.OnSample(emit)
				return loop.Run, a.agentCalls(loop, hello.Host), nil
			}
			return remote.Agent{Version: buildVersion(), Begin: begin}.Serve(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
}

// agentCalls are what the machine that knows this one as name can ask of it.
func (a *app) agentCalls(loop *live.Loop, name string) map[string]remote.Handler {
	calls := map[string]remote.Handler{
		callDoctor: a.doctorCall(loop),
		callPast: remote.Handle(func(ctx context.Context, ask pastRequest, _ func(nothing)) (replay.Packed, error) {
			s, err := recallHere(ctx, ask.From, ask.To)
			return s.Pack(probe.Hostname(), name, ask.Skew), err
		}),
		callEvents: remote.Handle(func(ctx context.Context, ask pastRequest, _ func(nothing)) (replay.Packed, error) {
			// The kills that can still be found go ahead of the answer, as samples.
			select {
			case <-loop.Local.PastTold():
			case <-ctx.Done():
			}
			events, recorded, err := eventsHere(ctx, ask.From)
			if !recorded && err == nil {
				events = append(events, replay.NeverRecorded(probe.Hostname(), cmp.Or(ask.From, time.Now())))
			}
			return replay.Summary{Events: events}.Pack(probe.Hostname(), name, 0), err
		}),
	}
	if sweeper, err := sweeps(loop); err == nil {
		maps.Copy(calls, sweeper.Calls())
	}
	return calls
}
