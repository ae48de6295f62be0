package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"llmtop/internal/collect"
	"llmtop/internal/crash"
	"llmtop/internal/engines/all"
	"llmtop/internal/engines/ollama"
	"llmtop/internal/live"
	"llmtop/internal/probe"
)

const maxTargets = 1000

// targets resolves the command line's; with none, they are the config file's.
func (a *app) targets(cmd *cobra.Command, args []string) ([]collect.Target, error) {
	if len(args) == 0 {
		return a.config.servers, nil
	}
	if len(args) > maxTargets {
		return nil, fmt.Errorf("%d targets are too many: the most is %d", len(args), maxTargets)
	}
	key, err := checkKey(cmp.Or(a.apiKey, os.Getenv("LLMTOP_API_KEY")))
	if err != nil {
		return nil, err
	}
	var targets []collect.Target
	for _, arg := range args {
		url, err := collect.ParseTarget(arg)
		t := collect.Target{URL: url}
		if i := slices.IndexFunc(a.config.servers, func(s collect.Target) bool { return (s.Name == arg && arg != "") || s.URL == url }); i >= 0 {
			t = a.config.servers[i]
		} else if err != nil {
			if near := cmd.SuggestionsFor(arg); len(near) > 0 && arg != "" {
				return nil, fmt.Errorf("%q is neither a command nor a target: did you mean llmtop %s?", arg, near[0])
			}
			return nil, a.config.withNames(err)
		}
		t.Key, t.Insecure = cmp.Or(key, t.Key), t.Insecure || a.insecure
		if i := slices.IndexFunc(targets, t.Same); i < 0 {
			targets = append(targets, t)
		} else if t.Name != "" || targets[i].Key == "" && t.Key != "" { // the config file's says more
			targets[i] = t
		}
	}
	return targets, nil
}

// newLoop returns the loop that watches what args name, not yet running.
func (a *app) newLoop(cmd *cobra.Command, args []string) (*live.Loop, error) {
	targets, err := a.targets(cmd, args)
	if err != nil {
		return nil, usage(err)
	}
	config := collect.Config{
		Host: probe.Hostname(), Version: buildVersion(), Interval: a.interval, Engines: all.Engines(), Discover: len(args) == 0,
	}
	var remotes []collect.Target
	for _, t := range targets {
		if strings.HasPrefix(t.URL, "ssh://") {
			remotes = append(remotes, t)
		} else {
			config.Targets = append(config.Targets, t)
		}
	}
	if value := os.Getenv("OLLAMA_HOST"); value != "" && config.Discover {
		if config.OllamaURL, err = collect.ParseTarget(ollama.HostURL(value)); err != nil {
			return nil, usage(fmt.Errorf("OLLAMA_HOST: %w", err))
		}
	}
	a.devices.configure(&config)
	if err := a.kills.configure(&config); err != nil {
		return nil, usage(err)
	}
	sources, err := a.remoteSources(cmd, remotes)
	if err != nil {
		return nil, err
	}
	var local *collect.Collector
	if config.Discover || len(config.Targets) > 0 {
		local = collect.New(config)
	}
	loop := live.New(local, sources...)
	a.attachBaselines(cmd.Context(), loop)
	return loop, a.attachHooks(cmd.Context(), loop)
}

// start runs a loop until the returned function is called, which waits for it.
func start(cmd *cobra.Command, loop *live.Loop) (stop func()) {
	ctx, cancel := context.WithCancel(cmd.Context())
	done := make(chan struct{})
	go func() {
		defer crash.Guard()
		defer close(done)
		loop.Run(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}
