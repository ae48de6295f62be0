package main

import (
	"context"

	"github.com/spf13/cobra"

	"llmtop/internal/live"
)

type hookOptions struct{}

func (a *app) addServe(*cobra.Command) {}

func (a *app) attachHooks(context.Context, *live.Loop) error { return nil }
