// Command run tests packages, and ends by saying what was skipped and why. Its first argument holds the flags for `go test`.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

func main() {
	if err := run(strings.Fields(os.Args[1]), os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, "go test:", err)
		os.Exit(1)
	}
}

func run(flags, patterns []string) error {
	list := exec.CommandContext(context.Background(), "go", append([]string{"list"}, patterns...)...)
	list.Stderr = os.Stderr
	packages, err := list.Output()
	if err != nil {
		return err
	}
	var units, endToEnd []string
	for name := range strings.FieldsSeq(string(packages)) {
		if strings.HasPrefix(name, "llmtop/test/") {
			endToEnd = append(endToEnd, name)
		} else {
			units = append(units, name)
		}
	}
	t := newTally()
	defer t.summarise(os.Stdout)
	// Packages that start real servers run one at a time, as each fills the cores by itself.
	return errors.Join(goTest(t, flags, units), goTest(t, slices.Concat(flags, []string{"-p", "1"}), endToEnd))
}

func goTest(t *tally, flags, packages []string) error {
	if len(packages) == 0 {
		return nil
	}
	cmd := exec.CommandContext(context.Background(), "go", slices.Concat([]string{"test", "-json"}, flags, packages)...)
	cmd.Stderr = os.Stderr
	events, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	if err := t.read(os.Stdout, events); err != nil {
		return err
	}
	return cmd.Wait()
}
