package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// event is a line of `go test -json`.
type event struct {
	Action, Package, Test, Output string
	Elapsed                       float64
}

type testName struct{ pkg, test string }

// tally is what the events have told so far.
type tally struct {
	// output is that of the tests that have not ended.
	output map[testName][]string
	// skipped counts tests by their reason.
	skipped        map[string]int
	passed, failed int
}

func newTally() *tally { return &tally{output: map[testName][]string{}, skipped: map[string]int{}} }

// read prints a line for each package, and all that failed tests printed.
func (t *tally) read(w io.Writer, events io.Reader) error {
	for decoder := json.NewDecoder(events); decoder.More(); {
		var e event
		if err := decoder.Decode(&e); err != nil {
			return err
		}
		t.add(w, e)
	}
	return nil
}

func (t *tally) add(w io.Writer, e event) {
	name := testName{e.Package, e.Test}
	ofPackage := e.Test == ""
	switch {
	case e.Action == "build-output":
		fmt.Fprint(w, e.Output)
		return
	case e.Action == "output" && !strings.HasPrefix(e.Output, "=== "):
		t.output[name] = append(t.output[name], e.Output)
		return
	case e.Action == "fail" && ofPackage:
		t.printUnended(w, e.Package)
	case e.Action == "fail":
		t.failed++
		fmt.Fprint(w, strings.Join(t.output[name], ""))
	case e.Action == "pass" && ofPackage:
		fmt.Fprintf(w, "ok    %-42s %5.1f s\n", e.Package, e.Elapsed)
	case e.Action == "pass":
		t.passed++
	case e.Action == "skip" && !ofPackage:
		t.skipped[reason(t.output[name])]++
	default:
		return
	}
	delete(t.output, name)
}

// printUnended prints a failed package's own lines last, after those of the tests that a panic or a timeout cut off.
func (t *tally) printUnended(w io.Writer, pkg string) {
	for name, lines := range t.output {
		if name.pkg == pkg && name.test != "" {
			fmt.Fprint(w, strings.Join(lines, ""))
		}
	}
	fmt.Fprint(w, strings.Join(t.output[testName{pkg: pkg}], ""))
}

var logged = regexp.MustCompile(`^\s+\w+\.go:\d+: (.*)`)

// reason is the last line that a skipped test logged.
func reason(output []string) string {
	for _, line := range slices.Backward(output) {
		if m := logged.FindStringSubmatch(line); m != nil {
			return m[1]
		}
	}
	return "no reason given"
}

func (t *tally) summarise(w io.Writer) {
	fmt.Fprintf(w, "\n%d tests passed, %d failed.\n", t.passed, t.failed)
	if len(t.skipped) == 0 {
		return
	}
	reasons := slices.Sorted(maps.Keys(t.skipped))
	slices.SortStableFunc(reasons, func(a, b string) int { return cmp.Compare(t.skipped[b], t.skipped[a]) })
	fmt.Fprintln(w, "Skipped:")
	for _, why := range reasons {
		fmt.Fprintf(w, "%5d  %s\n", t.skipped[why], why)
	}
	fmt.Fprintln(w, "`make lab` installs the real servers. On Debian, as root, `.ci/run` installs all that CI needs and runs its tests.")
}
