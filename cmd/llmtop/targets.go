package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"llmtop/internal/discover"
)

const maxTargets = 1000

// targets resolves the command line's; with none, they are the config file's.
func (a *app) targets(cmd *cobra.Command, args []string) ([]discover.Target, error) {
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
	var targets []discover.Target
	for _, arg := range args {
		typed, err := discover.ParseTarget(arg)
		t := typed
		if i := slices.IndexFunc(a.config.servers, func(s discover.Target) bool { return (s.Name == arg && arg != "") || s.URL == typed.URL }); i >= 0 {
			t = a.config.servers[i]
		} else if err != nil {
			near := cmd.SuggestionsFor(arg)
			if arg == "version" {
				near = []string{"--version"}
			}
			if len(near) > 0 && arg != "" {
				return nil, fmt.Errorf("%q is neither a command nor a target: did you mean llmtop %s?", arg, near[0])
			}
			return nil, a.config.withNames(err)
		}
		if typed.User != "" || typed.Password != "" {
			t.User, t.Password = typed.User, typed.Password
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
