package main

import (
	"context"

	"github.com/spf13/cobra"

	"llmtop/internal/collect"
	"llmtop/internal/monitor"
)

type deviceOptions struct{}

func (deviceOptions) configure(*collect.Config) error { return nil }

func (a *app) addBandwidth(*cobra.Command) {}

func (a *app) checkDevices(context.Context, monitor.Snapshot) []finding { return nil }
