// Command llmtop is top for local LLM servers.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"llmtop/internal/child"
	"llmtop/internal/console"
	"llmtop/internal/smallruntime"
	"llmtop/internal/text"
)

// Exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitThreshold   = 3
	exitInterrupted = 130
	// exitPipeClosed is what a shell reports of a program that SIGPIPE ended.
	exitPipeClosed = 141
)

// exitError ends the program with a code of its own. With no error in it, it prints nothing.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

func (e exitError) Unwrap() error { return e.err }

// badUsage marks an error as the fault of the command line or the config file.
func badUsage(err error) error { return exitError{exitUsage, err} }

func main() {
	smallruntime.Begin()
	child.KeepIfAsked()
	os.Exit(run(os.Args[1:]))
}

func run(args []string) int {
	// A shell script starts its background jobs with SIGINT ignored.
	ignoresInterrupt := signal.Ignored(os.Interrupt)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A second signal ends a clean-up that hangs.
	context.AfterFunc(ctx, func() {
		if !ignoresInterrupt {
			stop()
			return
		}
		// stop alone would go back to ignoring it.
		second := make(chan os.Signal, 1)
		signal.Notify(second, os.Interrupt)
		stop()
		<-second
		os.Exit(exitInterrupted)
	})
	// A pipe that closes must not end us before recordings are written, and a sweep has put models back.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	a := &app{stderr: console.NewOutput(ctx, os.Stderr)}
	root := a.rootCommand()
	root.SetOut(console.NewOutput(ctx, os.Stdout))
	root.SetErr(a.stderr)
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	code := exitFailed
	exit, coded := errors.AsType[exitError](err)
	cutShort := errors.Is(err, context.Canceled) || errors.Is(err, console.ErrBlocked)
	switch {
	case coded && exit.code == exitUsage, isUsageError(err), !a.running:
		code = exitUsage
	case ctx.Err() != nil && cutShort:
		return exitInterrupted
	case ctx.Err() != nil:
		code = exitInterrupted
	case errors.Is(err, syscall.EPIPE) && !coded:
		return exitPipeClosed
	case coded:
		code = exit.code
	}
	if message := err.Error(); message != "" {
		fmt.Fprintln(a.stderr, "llmtop:", text.Clean(message))
	}
	return code
}
