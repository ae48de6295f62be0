package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"llmtop/internal/config"
	"llmtop/internal/discover"
	"llmtop/internal/doctor"
	"llmtop/internal/session"
)

// targets resolves the command line's targets. With none, it returns those of the config file.
func (a *app) targets(cmd *cobra.Command, args []string) ([]discover.Target, error) {
	key := cmp.Or(a.apiKey, os.Getenv("LLMTOP_API_KEY"))
	targets, err := a.config.Targets(config.Typed{Targets: args, Key: key, Insecure: a.insecure})
	unknown, ok := errors.AsType[config.UnknownTargetError](err)
	if !ok || unknown.Word == "" {
		return targets, err
	}
	near := cmd.SuggestionsFor(unknown.Word)
	if unknown.Word == "version" {
		near = []string{"--version"}
	}
	if len(near) == 0 {
		return nil, err
	}
	return nil, fmt.Errorf("%q is neither a command nor a target: did you mean llmtop %s?", unknown.Word, near[0])
}

// options builds a session's options from the flags and the config file. Such a session adds nothing to the history.
func (a *app) options(cmd *cobra.Command, args []string) (session.Options, error) {
	targets, err := a.targets(cmd, args)
	if err != nil {
		return session.Options{}, badUsage(err)
	}
	options := session.Options{
		Version: buildVersion(), Interval: a.interval, Targets: targets, Discover: len(args) == 0,
		Logs: a.logs, BandwidthGBs: a.bandwidthGBs, SSH: a.ssh, RecordFile: a.recordFile, OnEvent: a.onEvent, Warn: a.warn,
	}
	options.SSH.Messages = cmd.ErrOrStderr()
	return options, nil
}

// open returns the session that watches what args name, not yet started.
func (a *app) open(cmd *cobra.Command, args []string, changes ...func(*session.Options)) (*session.Session, error) {
	options, err := a.options(cmd, args)
	if err != nil {
		return nil, err
	}
	for _, change := range changes {
		change(&options)
	}
	return session.Open(cmd.Context(), options)
}

// keepHistory has a session add to the history, unless --no-record is given.
func (a *app) keepHistory(options *session.Options) {
	if !a.noRecord {
		options.History = a.config.History
	}
}

func (a *app) agentCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "agent",
		Short:  "The far end of an ssh:// target",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := a.options(cmd, nil)
			if err != nil {
				return err
			}
			calls := func(s *session.Session) session.Calls { return doctor.Calls(s, a.doctorSetup()) }
			return session.ServeAgent(cmd.Context(), options, calls, cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
}
