package main

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"llmtop/internal/monitor"
	"llmtop/internal/replay"
	"llmtop/internal/session"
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
				from = replay.Since(since, time.Now())
				if from.IsZero() {
					return badUsage(errors.New(`--since must be a length of time, such as 12h or 2d, or a moment gone by, such as 03:00 or "2026-12-25 03:00"`))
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
			events = slices.DeleteFunc(events, func(e monitor.Event) bool { return e.Time.Before(from) })
			return cmp.Or(printer(cmd, asJSON).Events(events), err)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each event as a line of JSON")
	cmd.Flags().StringVar(&since, "since", "", "leave out what is before `WHEN`: 12h, 2d, 03:00 or \"2026-12-25 03:00\"")
	return cmd
}
