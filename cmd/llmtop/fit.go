package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"llmtop/internal/engines"
	"llmtop/internal/engines/all"
	"llmtop/internal/fit"
	"llmtop/internal/live"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/session"
)

func (a *app) fitCommand() *cobra.Command {
	var asJSON bool
	var hardware fit.Hardware
	cmd := &cobra.Command{
		Use:   "fit MODEL [-- SERVER FLAGS]",
		Short: "Forecast whether a model fits, its largest context and its speed",
		Long: `Fit forecasts a model's memory on each device, without loading it. MODEL is a GGUF
file or an Ollama model, and the flags after -- are llama-server's. The exit code is
3 if it does not fit. --bandwidth GBS is that of the GPUs or, with none, of RAM.`,
		Example: `  llmtop fit model.gguf
  llmtop fit model.gguf -- -c 32768 -ctk q8_0 -ctv q8_0
  llmtop fit --vram 24G --ram 32G qwen3:30b`,
		Args: func(cmd *cobra.Command, args []string) error {
			named := len(args)
			if cmd.ArgsLenAtDash() >= 0 {
				named = cmd.ArgsLenAtDash()
			}
			if named != 1 || args[0] == "" {
				return errors.New("name one model, a GGUF file or an Ollama model, and put the server's flags after --")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			hardware.GBs = a.devices.gbs
			return runFit(cmd, hardware, fit.Request{Model: args[0], Flags: args[1:], Engines: all.Engines()}, asJSON)
		},
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		_, unknown := errors.AsType[*pflag.NotExistError](err)
		if unknown {
			return fmt.Errorf("%w: the server's flags go after --, as in llmtop fit MODEL -- -c 8192", err)
		}
		return flagError(cmd, err)
	})
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print one JSON object")
	flags.Func("ram", "plan for `SIZE` of free RAM, such as 32G, in place of what is free now", func(text string) (err error) {
		hardware.RAMBytes, err = fit.ParseSize(text)
		return err
	})
	flags.Func("vram", "plan for empty GPUs of these `SIZES`, such as 24G,12G, or with 0 for none", func(text string) (err error) {
		hardware.VRAMBytes, err = fit.ParseSizes(text)
		return err
	})
	return cmd
}

func runFit(cmd *cobra.Command, hardware fit.Hardware, request fit.Request, asJSON bool) error {
	machine, notes, err := fit.ReadMachine(cmd.Context(), hardware)
	if err != nil {
		return err
	}
	if hardware.IsThisMachine() {
		machine.Reached = reachedHere(cmd.Context())
	}
	request.Machine = machine
	answer, err := fit.Ask(cmd.Context(), request)
	_, flagAtFault := errors.AsType[engines.FlagError](err)
	if flagAtFault {
		return usage(err)
	}
	if err != nil {
		return err
	}
	answer.Notes = append(answer.Notes, notes...)
	err = printAnswer(cmd, answer, asJSON)
	if err == nil && !answer.Fits {
		return exitError{code: exitThreshold}
	}
	return err
}

// reachedHere goes by the newest part of a history that takes long to read, as it does after an upgrade.
func reachedHere(ctx context.Context) []ceiling.Reach {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	speeds := session.RecallSpeeds(ctx)
	return speeds.Reached(time.Now())
}

func printAnswer(cmd *cobra.Command, answer interface{ Text() string }, asJSON bool) error {
	if asJSON {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetEscapeHTML(false)
		return encoder.Encode(answer)
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), answer.Text())
	return err
}

func (a *app) whyCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:        "why [TARGET...]",
		Short:      "Tell where each model's time for a token goes, and what to change",
		SuggestFor: []string{"slow", "explain"},
		Long: `Why watches for a few seconds, and divides a token's time between its causes, largest
first. Run it during a reply. It sends no request of its own.`,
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
