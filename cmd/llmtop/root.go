package main

import (
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"llmtop/internal/config"
	"llmtop/internal/session"
	"llmtop/internal/smallruntime"
	"llmtop/internal/text"
)

// version is set by a release build.
var version = "dev"

const defaultInterval = 1250 * time.Millisecond

// app is what the flags and the config file say, for every command.
type app struct {
	interval time.Duration
	apiKey   string
	insecure bool
	config   config.File
	// running is set once the command line has been accepted.
	running bool

	// bandwidthGBs is --bandwidth; zero if not given.
	bandwidthGBs float64
	logs         []string
	ssh          session.SSH
	recordFile   string
	noRecord     bool
	// onEvent is nil unless --on-event is given.
	onEvent *string
	noMouse bool

	stderr io.Writer
	// notices takes warnings while the screen is open.
	notices atomic.Pointer[chan string]
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "llmtop [TARGET...]",
		Short: "top for local LLM servers",
		Long: `llmtop shows how fast your LLM servers generate, how fast the hardware could go,
what fills their memory, and why they died. With no target, it finds the servers
on this machine. Without a terminal, it prints one table.

A TARGET is 8080, host:8080, a URL, unix:///path, docker://NAME,
ssh://[user@]host[:port], or a server's name from the config file.`,
		Example: `  llmtop                      watch the servers on this machine
  llmtop 8080 gpu-box:11434   watch only these two
  llmtop ssh://gpu-box        watch another machine
  llmtop demo                 see the screen with no server at hand`,
		Version:           buildVersion(),
		Args:              cobra.ArbitraryArgs,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.prepare,
		RunE:              a.runScreen,

		SuggestionsMinimumDistance: 2,
	}
	root.AddCommand(
		a.watchCommand(), a.serveCommand(), a.doctorCommand(), a.eventsCommand(), a.requestsCommand(), a.usageCommand(),
		a.fitCommand(), a.whyCommand(), a.replayCommand(), a.demoCommand(),
		a.benchCommand(), a.bandwidthCommand(), runsCommand(), reportCommand(), compareCommand(),
		a.agentCommand(), bandwidthChildCommand(),
	)
	a.addSharedFlags(root)
	addMouseFlag(root, &a.noMouse)
	root.SetFlagErrorFunc(flagError)
	root.SetUsageFunc(printUsage)
	addManual(root)
	return root
}

// prepare reads the config file, whose settings apply where no flag is given.
func (a *app) prepare(cmd *cobra.Command, _ []string) (err error) {
	isHelp := cmd.Name() == "help" || cmd.Name() == cobra.ShellCompRequestCmd
	isCompletion := cmd.HasParent() && cmd.Parent().Name() == "completion"
	if isHelp || isCompletion {
		return nil
	}
	if !cmd.HasParent() && term.IsTerminal(int(os.Stdout.Fd())) {
		smallruntime.RelaxTimers() // for the screen, which stays open all day
	}
	a.config, err = config.Load(config.Path())
	if err != nil {
		return err
	}
	if !cmd.Flags().Changed("interval") && a.config.Interval != 0 {
		a.interval = a.config.Interval
	}
	if err := session.CheckInterval(a.interval); err != nil {
		return fmt.Errorf("--interval %w", err)
	}
	a.running = true
	return nil
}

func buildVersion() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || version != "dev" {
		return version
	}
	if info.Main.Version == "" || info.Main.Version == "(devel)" {
		return version
	}
	return info.Main.Version
}

// warn tells of trouble that stops nothing, on the screen while that is open.
func (a *app) warn(message string) {
	message = text.Clean(message)
	notices := a.notices.Load()
	if notices == nil {
		fmt.Fprintln(a.stderr, "llmtop:", message)
		return
	}
	select {
	case *notices <- message:
	default:
	}
}
