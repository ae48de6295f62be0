package main

import (
	"github.com/spf13/cobra"

	"llmtop/internal/history/demo"
	"llmtop/internal/replay"
)

func (a *app) demoCommand() *cobra.Command {
	var p playOptions
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Play a recording of real servers: callers, a sweep and an OOM kill",
		Example: "  llmtop demo --speed 4\n  llmtop demo --json | jq -c '.events[]'",
		Args:    atMostArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return p.play(cmd, replay.FromBytes(demo.Recording), "demo recording")
		},
	}
	p.addFlags(cmd)
	return cmd
}
