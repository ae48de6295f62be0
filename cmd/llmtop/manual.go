//go:build manual

package main

import (
	"errors"
	"os"
	"path/filepath"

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
			return errors.Join(
				os.MkdirAll(man, 0o750),
				os.MkdirAll(shells, 0o750),
				doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "llmtop", Manual: "llmtop manual"}, man),
				root.GenBashCompletionFileV2(filepath.Join(shells, "llmtop.bash"), true),
				root.GenZshCompletionFile(filepath.Join(shells, "llmtop.zsh")),
				root.GenFishCompletionFile(filepath.Join(shells, "llmtop.fish"), true),
			)
		},
	})
}
