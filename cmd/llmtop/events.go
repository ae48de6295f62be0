package main

import (
	"context"

	"github.com/spf13/cobra"

	"llmtop/internal/collect"
	"llmtop/internal/live"
	"llmtop/internal/monitor"
)

type killOptions struct{}

func (killOptions) configure(*collect.Config) error { return nil }

func (a *app) addEvents(*cobra.Command) {}

func (a *app) checkKills(context.Context, *live.Loop, monitor.Snapshot) []finding { return nil }
