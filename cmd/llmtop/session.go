package main

import (
	"errors"

	"github.com/spf13/cobra"

	"llmtop/internal/doctor"
	"llmtop/internal/session"
)

// options are the session's, by the flags and the config file. They add nothing to the history.
func (a *app) options(cmd *cobra.Command, args []string) (session.Options, error) {
	targets, err := a.targets(cmd, args)
	if err != nil {
		return session.Options{}, usage(err)
	}
	options := session.Options{
		Version: buildVersion(), Interval: a.interval, Targets: targets, Discover: len(args) == 0,
		Logs: a.logs, BandwidthGBs: a.devices.gbs, SSH: a.ssh, RecordFile: a.recordFile, Warn: a.warn,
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
	s, err := session.Open(cmd.Context(), options)
	if err != nil {
		return nil, err
	}
	return s, a.attachHooks(cmd.Context(), s.Loop)
}

// keepHistory has a session add to the history, unless --no-record is given.
func (a *app) keepHistory(options *session.Options) {
	if !a.noRecord {
		options.History = a.config.limits()
	}
}

func isUsageError(err error) bool {
	_, ok := errors.AsType[session.UsageError](err)
	return ok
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
