// Command run tests packages, and ends by saying what was skipped and why.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

func main() {
	race := flag.Bool("race", false, "use the race detector for code that starts goroutines or takes locks")
	flag.Parse()
	if err := run(*race, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "go test:", err)
		os.Exit(1)
	}
}

// group is packages that are tested in one way.
type group struct {
	// race is for those in which it can find something, as it takes ten times the CPU.
	race bool
	// endToEnd ones run one at a time, as the servers of each fill the cores.
	endToEnd bool
}

func groupOf(name string, imports []string) group {
	if strings.HasPrefix(name, "llmtop/test/") {
		return group{endToEnd: true, race: name == "llmtop/test/history"} // it runs several llmtops together
	}
	concurrent := func(path string) bool {
		return slices.Contains([]string{"sync", "sync/atomic", "llmtop/internal/crash", "llmtop/internal/background"}, path)
	}
	return group{race: slices.ContainsFunc(imports, concurrent)}
}

func run(race bool, patterns []string) error {
	args := append([]string{"list", "-f", `{{.ImportPath}} {{join .Imports " "}}`}, patterns...)
	list := exec.CommandContext(context.Background(), "go", args...)
	list.Stderr = os.Stderr
	listed, err := list.Output()
	if err != nil {
		return err
	}
	packages := map[group][]string{}
	for line := range strings.Lines(string(listed)) {
		words := strings.Fields(line)
		g := groupOf(words[0], words[1:])
		g.race = race && (g.race || os.Getenv("LLMTOP_LAB_RACE") == "1")
		packages[g] = append(packages[g], words[0])
	}
	t := newTally()
	defer t.summarise(os.Stdout)
	for _, g := range []group{{}, {race: true}, {endToEnd: true}, {endToEnd: true, race: true}} {
		// Never from the cache, which does not know of the servers or the llmtop binary.
		flags := []string{"-count=1", "-timeout=20m", fmt.Sprint("-race=", g.race)}
		if g.endToEnd {
			flags = append(flags, "-p=1")
		}
		err = errors.Join(err, goTest(t, flags, packages[g]))
	}
	return err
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
