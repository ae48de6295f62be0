package main

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"errors"
	"fmt"
	"io/fs"

	"llmtop/internal/session"
	"llmtop/internal/text"
)

const datasetFix = "name a file of prompts: ShareGPT JSON, JSON lines, CSV or text"

// withFix adds a fix to a bare error about a file, such as "no such file". It leaves any other error as it is.
func withFix(err error, fix string) error {
	file, ok := errors.AsType[*fs.PathError](err)
	if ok && file.Error() == err.Error() {
		return fmt.Errorf("%q: %w: %s", file.Path, file.Err, fix)
	}
	return err
}

// flagError puts the flag library's errors in a user's words.
func flagError(cmd *cobra.Command, err error) error {
	help := "see " + cmd.CommandPath() + " --help"
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		why := bad.Unwrap().Error()
		if number, ok := errors.AsType[*strconv.NumError](err); ok {
			why = cmp.Or(map[string]string{"ParseFloat": "give a number", "ParseBool": "give it no value"}[number.Func], "give a whole number")
			if errors.Is(err, strconv.ErrRange) {
				why = "it is out of range: " + help
			}
		}
		return fmt.Errorf("--%s %q: %s", bad.GetFlag().Name, text.Scrub(bad.GetValue()), why)
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	switch {
	case !ok:
	case unknown.GetSpecifiedName() == "json" && !cmd.HasParent():
		help = "use llmtop watch --json"
	case slices.Contains([]string{"port", "host", "url"}, unknown.GetSpecifiedName()) && takesTargets(cmd):
		help = "name a server as a target, as in " + cmd.CommandPath() + " host:8080"
	}
	return fmt.Errorf("%w: %s", err, help)
}

func atMostArgs(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > n {
			return fmt.Errorf("%q is one argument too many: the usage is %s", text.Scrub(args[n]), cmd.UseLine())
		}
		return nil
	}
}

func isUsageError(err error) bool {
	_, ok := errors.AsType[session.UsageError](err)
	return ok
}
