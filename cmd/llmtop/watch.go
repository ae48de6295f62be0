package main

import (
	"errors"

	"github.com/spf13/cobra"

	"llmtop/internal/console"
)

func (a *app) watchCommand() *cobra.Command {
	var asJSON bool
	var count int
	cmd := &cobra.Command{
		Use:        "watch [TARGET...]",
		Short:      "Print a snapshot each round, as a table or a line of JSON",
		SuggestFor: []string{"status", "ps", "list", "json"},
		Example: `  llmtop watch
  llmtop watch --json --count 1 8080 | jq '.servers[0].decode_tok_s'`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("count") && count < 1 {
				return badUsage(errors.New("--count must be 1 or more"))
			}
			return a.watch(cmd, args, asJSON, count)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each snapshot as a line of JSON")
	cmd.Flags().IntVar(&count, "count", 0, "stop after `N` snapshots")
	return cmd
}

// watch prints count snapshots, or with zero all until it is interrupted.
func (a *app) watch(cmd *cobra.Command, args []string, asJSON bool, count int) error {
	watched, err := a.open(cmd, args)
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	snapshots := watched.Subscribe(ctx)
	defer watched.Start(ctx)()
	return printer(cmd, asJSON).Snapshots(ctx, snapshots, count)
}

func printer(cmd *cobra.Command, asJSON bool) console.Printer {
	return console.Printer{Out: cmd.OutOrStdout(), Err: cmd.ErrOrStderr(), JSON: asJSON}
}
