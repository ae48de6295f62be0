//go:build manual

package main

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// addManual is in a build of its own, to keep the man page writer out of the released binary.
func addManual(root *cobra.Command) {
	root.AddCommand(&cobra.Command{
		Use:    "manual DIR",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			man, shells := filepath.Join(args[0], "man"), filepath.Join(args[0], "completions")
			root.DisableAutoGenTag = true
			if completion, _, err := root.Find([]string{"completion"}); err == nil {
				completion.RemoveCommand(completion.Commands()...) // the shells need no page each
				completion.Run, completion.Use, completion.Example = func(*cobra.Command, []string) {}, "completion SHELL", completionExample
				completion.Long = "Prints completions for SHELL: bash, zsh, fish or powershell."
			}
			return errors.Join(
				os.MkdirAll(man, 0o750),
				os.MkdirAll(shells, 0o750),
				writePages(root, man),
				root.GenBashCompletionFileV2(filepath.Join(shells, "llmtop.bash"), true),
				root.GenZshCompletionFile(filepath.Join(shells, "llmtop.zsh")),
				root.GenFishCompletionFile(filepath.Join(shells, "llmtop.fish"), true),
			)
		},
	})
}

// writePages gives the root and each of its commands a page.
func writePages(root *cobra.Command, dir string) (err error) {
	// cobra runs a flag into its text; .TP hangs the text under it.
	flag := regexp.MustCompile(`(?m)^(?:\.PP\n)?(\\fB-.*?)(?:\[=false\])?\n\t`)
	for _, cmd := range append(root.Commands(), root) {
		if cmd != root && !cmd.IsAvailableCommand() {
			continue
		}
		var page bytes.Buffer
		name := strings.ReplaceAll(cmd.CommandPath(), " ", "-") + ".1"
		err = errors.Join(err,
			doc.GenMan(cmd, &doc.GenManHeader{Section: "1", Source: "llmtop", Manual: "llmtop manual"}, &page),
			os.WriteFile(filepath.Join(dir, name), flag.ReplaceAll(page.Bytes(), []byte(".TP\n$1\n")), 0o644)) //nolint:gosec // every user reads a man page
	}
	return err
}
