package main

import (
	"github.com/spf13/cobra"

	"llmtop/internal/config"
	"llmtop/internal/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "doctor [TARGET...]",
		Short:   "Check each source of figures, and say how to mend it",
		Long:    "Checks each source of figures, and says how to mend it.\nExits 1 if a server cannot be read.",
		Example: "  llmtop doctor\n  llmtop doctor gpu-box:8080",
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.open(cmd, args)
			if err != nil {
				return err
			}
			healthy, err := doctor.Run(cmd.Context(), s, a.doctorSetup(), cmd.OutOrStdout())
			if err == nil && !healthy {
				return exitError{code: exitFailed}
			}
			return err
		},
	}
}

func (a *app) doctorSetup() doctor.Setup {
	return doctor.Setup{
		ConfigPath: config.Path(), ConfigFound: a.config.Path != "", ServersNamed: len(a.config.Servers),
		HoldsSecret: a.config.HoldsSecret(),
		Interval:    a.interval, History: a.config.History,
	}
}
