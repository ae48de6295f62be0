package main

import (
	"context"

	"github.com/spf13/cobra"

	"llmtop/internal/live"
)

func (a *app) addSweeps(*cobra.Command) {}

func (a *app) attachBaselines(context.Context, *live.Loop) {}
