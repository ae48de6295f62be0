package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"llmtop/internal/engines"
	"llmtop/internal/engines/all"
	"llmtop/internal/fit"
	"llmtop/internal/session"
)

func (a *app) fitCommand() *cobra.Command {
	var asJSON bool
	var hardware fit.Hardware
	cmd := &cobra.Command{
		Use:   "fit MODEL [-- SERVER FLAGS]",
		Short: "Forecast whether a model fits, its largest context and its speed",
		Long: `Forecasts a model's memory on each device, without loading it. MODEL is a GGUF
file or an Ollama model, and the flags after -- are llama-server's.
--bandwidth GBS is that of the GPUs or, with none, of RAM.
Exits 3 if the model does not fit.`,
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
			hardware.GBs = a.bandwidthGBs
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
		machine.Reached = session.ReachedHere(cmd.Context())
	}
	request.Machine = machine
	answer, err := fit.Ask(cmd.Context(), request)
	_, flagAtFault := errors.AsType[engines.FlagError](err)
	if flagAtFault {
		return badUsage(err)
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

func printAnswer(cmd *cobra.Command, answer interface{ Text() string }, asJSON bool) error {
	if asJSON {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetEscapeHTML(false)
		return encoder.Encode(answer)
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), answer.Text())
	return err
}
