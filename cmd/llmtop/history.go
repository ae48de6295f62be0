package main

import (
	"github.com/spf13/cobra"

	"llmtop/internal/collect"
	"llmtop/internal/live"
)

type historyOptions struct{}

func (a *app) addHistory(*cobra.Command) {}

// record attaches --record, and the history too if asked. Call finish once the loop has stopped.
func (a *app) record(*live.Loop, bool) (finish func(), err error) { return func() {}, nil }

func (a *app) remoteSources(*cobra.Command, []collect.Target) ([]live.Source, error) { return nil, nil }

func (a *app) checkHistory() []finding { return nil }
