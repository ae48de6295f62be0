package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"llmtop/internal/export"
	"llmtop/internal/monitor"
	"llmtop/internal/replay"
	"llmtop/internal/sample"
	"llmtop/internal/units"
)

func (a *app) eventsCommand() *cobra.Command {
	var asJSON bool
	var since string
	cmd := &cobra.Command{
		Use:   "events [TARGET...]",
		Short: "Print what happened, with post-mortems",
		Long: `Prints what was recorded, and the kills that a container's state, a cgroup or a
log still shows, oldest first, with reboots and the spans when nothing recorded.`,
		SuggestFor: []string{"kills", "logs", "history"},
		Example:    "  llmtop events --since 12h\n  llmtop events --json | jq 'select(.kind == \"oom_kill\")'",
		RunE: func(cmd *cobra.Command, args []string) error {
			var from time.Time
			if cmd.Flags().Changed("since") {
				if from = parseSince(since, time.Now()); from.IsZero() {
					return usage(errors.New(`--since must be a length of time, such as 12h or 2d, or a moment gone by, such as 03:00 or "2026-12-25 03:00"`))
				}
			}
			events, err := a.findEvents(cmd, args, from)
			if err != nil && len(events) == 0 {
				return err
			}
			return cmp.Or(printEvents(cmd, slices.DeleteFunc(events, func(e monitor.Event) bool { return e.Time.Before(from) }), asJSON), err)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each event as a line of JSON")
	cmd.Flags().StringVar(&since, "since", "", "leave out what is before `WHEN`: 12h, 2d, 03:00 or \"2026-12-25 03:00\"")
	return cmd
}

// parseSince is zero for a text that names no moment before now.
func parseSince(text string, now time.Time) time.Time {
	from, _ := replay.Clock(text, now)
	if d, err := units.ParseDuration(text); err == nil {
		from = now.Add(-d)
	}
	if !from.Before(now) {
		return time.Time{}
	}
	return from.Truncate(time.Millisecond)
}

// findEvents joins what was recorded, here and on the ssh hosts, with what the
// witnesses can still tell of the past.
func (a *app) findEvents(cmd *cobra.Command, args []string, since time.Time) ([]monitor.Event, error) {
	loop, err := a.newLoop(cmd, args)
	if err != nil {
		return nil, err
	}
	var kills monitor.Monitor
	named := map[string]bool{}
	loop.OnSample(func(s sample.Sample) {
		if named[s.Host+"/"+s.Server] = true; s.Death != nil {
			kills.Apply(s)
		}
	})
	ctx := cmd.Context()
	firstRound := loop.Subscribe(ctx)
	stop := start(cmd, loop)
	if <-firstRound; loop.Local != nil {
		select {
		case <-loop.Local.PastTold():
		case <-ctx.Done():
		}
		problems, _ := loop.Local.Daemons(ctx)
		for _, problem := range problems {
			a.warn(problem)
		}
	}
	there, err := a.eventsThere(ctx, since)
	stop()
	here, recorded, failed := eventsHere(ctx, since)
	if a.warnOfDamage(ctx, since); failed != nil {
		a.warn("the history cannot be read: " + failed.Error())
	} else if !recorded && loop.Local != nil {
		a.warn("nothing was ever recorded here: `llmtop doctor` says how to keep a history")
	}
	here = slices.DeleteFunc(here, func(e monitor.Event) bool {
		switch {
		case len(args) == 0 || loop.Link(e.Host) != nil:
			return false
		case e.ServerID != nil:
			return !named[*e.ServerID]
		}
		// Of what tells of no server, only this machine's reboots and gaps concern a target.
		return loop.Local == nil || e.Host != loop.Local.Host() || e.Kind != monitor.Reboot && e.Kind != monitor.Gap
	})
	return replay.Join(replay.Join(there, here), kills.Tick(time.Now()).Events), cmp.Or(ctx.Err(), err)
}

func printEvents(cmd *cobra.Command, events []monitor.Event, asJSON bool) (err error) {
	if len(events) == 0 && !asJSON {
		fmt.Fprintln(cmd.ErrOrStderr(), "No events. `llmtop doctor` says where llmtop can look.")
	}
	lines := json.NewEncoder(cmd.OutOrStdout())
	lines.SetEscapeHTML(false)
	for _, e := range events {
		if asJSON {
			err = lines.Encode(e)
		} else {
			_, err = fmt.Fprint(cmd.OutOrStdout(), export.Story(e))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
