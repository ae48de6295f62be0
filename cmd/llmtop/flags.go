package main

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"llmtop/internal/bench"
	"llmtop/internal/text"
)

// addSharedFlags gives each command the flags that several have in common.
func (a *app) addSharedFlags(root *cobra.Command) {
	all := root.PersistentFlags()
	a.interval = defaultInterval
	all.Var(durationFlag{&a.interval, text.ParseDuration}, "interval", "`TIME` between rounds")
	all.StringVar(&a.apiKey, "api-key", "", "`KEY` for the targets on the command line (or LLMTOP_API_KEY)")
	all.BoolVar(&a.insecure, "insecure", false, "do not check the targets' TLS certificates")
	all.StringArrayVar(&a.logs, "log", nil, "a server's log `FILE`, where llmtop does not find it by itself; can be repeated")
	all.Func("bandwidth", "take the memory bandwidth to be `GBS`, in GB/s, in place of a measurement", a.setBandwidth)
	for _, cmd := range append(root.Commands(), root) {
		flags := cmd.Flags()
		if takesTargets(cmd) {
			flags.StringVar(&a.ssh.Command, "ssh", "", "the `COMMAND` that reaches ssh:// targets (or LLMTOP_SSH; default ssh)")
			flags.BoolVar(&a.ssh.Install, "install", false, "first copy this llmtop to ~/.local/bin on the ssh:// targets")
			flags.StringVar(&a.ssh.From, "from", "", "with --install, copy `FILE` instead: a build for their platform")
		}
		if cmd == root || cmd.Name() == "serve" || cmd.Name() == "watch" {
			if cmd.Name() != "watch" { // which keeps no history
				flags.BoolVar(&a.noRecord, "no-record", false, "add nothing to the history")
			}
			flags.StringVar(&a.recordFile, "record", "", "also write a recording to `FILE`, for replay or a bug report")
			flags.Func("on-event", "run `CMD` for each event, with the event as JSON on its stdin", func(command string) error {
				a.onEvent = &command
				return nil
			})
		}
	}
}

func takesTargets(cmd *cobra.Command) bool { return strings.Contains(cmd.Use, "TARGET") }

// countsFlag is a list such as 1,2,4, which grows if the flag is repeated.
type countsFlag struct{ to *[]int64 }

func (countsFlag) String() string { return "" }
func (countsFlag) Type() string   { return "N,N" }

func (f countsFlag) Set(text string) error {
	counts, err := bench.ParseCounts(text)
	if err == nil && len(counts) == 0 {
		err = errors.New("give a whole number above zero")
	}
	*f.to = append(*f.to, slices.DeleteFunc(counts, func(n int64) bool { return slices.Contains(*f.to, n) })...)
	return err
}

// countFlag is one count above zero.
type countFlag struct{ to *int64 }

func (countFlag) String() string { return "" }
func (countFlag) Type() string   { return "N" }

func (f countFlag) Set(text string) error {
	var counts []int64
	if err := (countsFlag{&counts}).Set(text); err != nil {
		return err
	}
	if len(counts) > 1 {
		return errors.New("give one number, not a list")
	}
	*f.to = counts[0]
	return nil
}

// durationFlag is a length of time, in seconds if it has no unit.
type durationFlag struct {
	to    *time.Duration
	parse func(string) (time.Duration, error)
}

func (durationFlag) Type() string { return "TIME" }

func (f durationFlag) String() string {
	if *f.to == 0 {
		return "0" // which help shows as no default
	}
	return strings.Replace(f.to.String(), "m0s", "m", 1)
}

func (f durationFlag) Set(text string) (err error) {
	*f.to, err = f.parse(text)
	return err
}
