package main

import "github.com/spf13/cobra"

func (a *app) addReports(*cobra.Command) {}
