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
	"llmtop/internal/session"
	"llmtop/internal/text"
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
			options, err := a.options(cmd, args)
			if err != nil {
				return err
			}
			events, err := session.FindEvents(cmd.Context(), options, from)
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
func parseSince(raw string, now time.Time) time.Time {
	from, _ := replay.Clock(raw, now)
	if d, err := text.ParseDuration(raw); err == nil {
		from = now.Add(-d)
	}
	if !from.Before(now) {
		return time.Time{}
	}
	return from.Truncate(time.Millisecond)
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
