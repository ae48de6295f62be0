package main

import "github.com/spf13/cobra"

func (a *app) runScreen(cmd *cobra.Command, args []string) error { return a.watch(cmd, args, false, 1) }
