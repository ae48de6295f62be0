package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"llmtop/internal/fit"
	"llmtop/internal/live"
)

func (a *app) whyCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:        "why [TARGET...]",
		Short:      "Tell where each model's time for a token goes, and what to change",
		SuggestFor: []string{"slow", "explain"},
		Long: `Watches for a few seconds, and divides a token's time between its causes,
largest first. Run it during a reply. It sends no request of its own.`,
		Example: `  llmtop why
  llmtop why --json 8080 | jq '.costs[0]'`,
		RunE: func(cmd *cobra.Command, args []string) error { return a.why(cmd, args, asJSON) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each model")
	return cmd
}

func (a *app) why(cmd *cobra.Command, args []string, asJSON bool) error {
	watched, err := a.open(cmd, args)
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	snapshots := watched.Subscribe(ctx)
	defer watched.Start(ctx)()
	first, _ := live.Settled(ctx, snapshots)
	last := fit.Watch(ctx, first, snapshots)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	explanations := fit.Explain(last)
	if len(explanations) == 0 {
		return fit.NoModel(last)
	}
	for i, explanation := range explanations {
		if i > 0 && !asJSON {
			fmt.Fprintln(cmd.OutOrStdout())
		}
		err := printAnswer(cmd, explanation, asJSON)
		if err != nil {
			return err
		}
	}
	return nil
}
