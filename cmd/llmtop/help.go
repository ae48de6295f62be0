package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// commandGroups order the help's list of commands. One that is in none comes last.
var commandGroups = []struct {
	heading string
	names   []string
}{
	{"Watch", []string{"watch", "serve", "doctor"}},
	{"Explain", []string{"fit", "why"}},
	{"Look back", []string{"requests", "usage", "events", "replay", "demo"}},
	{"Measure", []string{"bench", "bandwidth", "runs", "report", "compare"}},
}

// targetFlags say how servers are reached and read. The help lists them apart, and only where they mean something.
var targetFlags = []string{"interval", "api-key", "insecure", "log", "bandwidth", "ssh", "install", "from"}

const completionExample = `  source <(llmtop completion bash)
  llmtop completion fish > ~/.config/fish/completions/llmtop.fish`

// printUsage is the help, after a command's description.
func printUsage(cmd *cobra.Command) error {
	var b strings.Builder
	section := func(heading, text string) {
		if text != "" {
			fmt.Fprintf(&b, "%s:\n%s\n\n", heading, strings.TrimRight(text, "\n"))
		}
	}
	use, example := "", cmd.Example
	if cmd.Runnable() {
		use = "  " + cmd.UseLine() + "\n"
	}
	if cmd.HasAvailableSubCommands() {
		use += "  " + cmd.CommandPath() + " COMMAND [flags]"
	}
	if cmd.Name() == "completion" {
		example = completionExample
	}
	section("Usage", use)
	section("Examples", example)
	rest := slices.DeleteFunc(slices.Clone(cmd.Commands()), func(c *cobra.Command) bool { return !c.IsAvailableCommand() })
	for _, group := range commandGroups {
		var members []*cobra.Command
		for _, name := range group.names {
			if i := slices.IndexFunc(rest, func(c *cobra.Command) bool { return c.Name() == name }); i >= 0 {
				members = append(members, rest[i])
				rest = slices.Delete(rest, i, i+1)
			}
		}
		section(group.heading, listCommands(members))
	}
	section("Set up", listCommands(rest))
	own, ofTargets := listFlags(cmd)
	section("Flags", own)
	if takesTargets(cmd) {
		section("Flags for targets", ofTargets)
	}
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(&b, "%s COMMAND --help tells more of each.", cmd.CommandPath())
	}
	_, err := fmt.Fprintln(cmd.OutOrStderr(), strings.TrimSpace(b.String()))
	return err
}

func listCommands(commands []*cobra.Command) (list string) {
	for _, c := range commands {
		list += fmt.Sprintf("  %-10s  %s\n", c.Name(), c.Short)
	}
	return list
}

func listFlags(cmd *cobra.Command) (own, ofTargets string) {
	var mine, theirs pflag.FlagSet
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !slices.Contains(targetFlags, f.Name) {
			mine.AddFlag(f)
		}
	})
	for _, name := range targetFlags {
		if f := cmd.Flag(name); f != nil {
			theirs.AddFlag(f)
		}
	}
	const width = 80
	return mine.FlagUsagesWrapped(width), theirs.FlagUsagesWrapped(width)
}
