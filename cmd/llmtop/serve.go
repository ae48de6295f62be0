package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"llmtop/internal/serve"
)

func (a *app) serveCommand() *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:   "serve [TARGET...]",
		Short: "Record history and serve Prometheus metrics, without a screen",
		Example: `  llmtop serve
  llmtop serve --listen :9877 --on-event ./notify.sh`,
		RunE: func(cmd *cobra.Command, args []string) error { return a.serve(cmd, args, address) },
	}
	cmd.Flags().StringVar(&address, "listen", serve.DefaultAddress, "serve /metrics at `HOST:PORT`; a bare port is on loopback, and :PORT on every address")
	return cmd
}

func (a *app) serve(cmd *cobra.Command, args []string, address string) error {
	listener, err := serve.Listen(cmd.Context(), address)
	if err != nil {
		return err
	}
	defer listener.Close()
	watched, err := a.open(cmd, args, a.keepHistory)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "llmtop: serving http://%s/metrics\n", listener.Addr())
	return serve.Run(cmd.Context(), watched, listener, buildVersion())
}
