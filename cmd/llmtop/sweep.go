package main

import (
	"github.com/spf13/cobra"

	"llmtop/internal/bench"
	"llmtop/internal/bench/record"
	"llmtop/internal/session"
)

// sweep runs a plan on the servers that args name, or on the only one that is found.
func (a *app) sweep(cmd *cobra.Command, args []string, plan bench.Plan) (record.Run, error) {
	args, picked := session.CutFarServers(args)
	watched, err := a.open(cmd, args)
	if err != nil {
		return record.Run{}, err
	}
	progress := newProgress(cmd)
	defer progress.Clear()
	choice := session.Choice{Named: len(args) > 0, Picked: picked}
	return watched.StartAndSweep(cmd.Context(), plan, choice, cmd.ErrOrStderr(), progress.Show)
}
