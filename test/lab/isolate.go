package lab

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"llmtop/internal/child"
)

const (
	isolatedVariable = "LLMTOP_LAB_ISOLATED"
	// builtVariable names the binary that the run outside the namespaces has just built.
	builtVariable  = "LLMTOP_LAB_BUILT"
	asRoot, asUser = "root", "user"
)

// Isolated runs the calling test or benchmark again with processes and a loopback
// of its own, where it sees no other server and every port is free. It reports
// whether this is that run. Call it before anything that must not happen twice:
//
//	if !lab.Isolated(t) {
//		return
//	}
func Isolated(t testing.TB) bool {
	t.Helper()
	if os.Getenv(isolatedVariable) != "" {
		if err := furnish(); err != nil { // as in a container that masks parts of /proc
			Skip(t, "namespaces cannot be used here: %v", err)
		}
		return true
	}
	pattern := strings.Split(t.Name(), "/")
	for i, part := range pattern {
		pattern[i] = "^" + regexp.QuoteMeta(part) + "$"
	}
	if _, benchmark := t.(*testing.B); benchmark {
		out, err := rerun(t, PlainBinary(t), "-test.run=^$", "-test.benchtime=1x", "-test.bench="+strings.Join(pattern, "/"))
		if err != nil {
			t.Fatalf("in its namespaces: %v\n%s", err, out)
		}
		fmt.Print(regexp.MustCompile(`(?m)^Benchmark.*\n`).FindString(out))
		t.SkipNow() // this run has no figures of its own
	}
	out, err := rerun(t, Binary(t), "-test.v", "-test.run="+strings.Join(pattern, "/"))
	// Indented, so that its verdicts are not taken for this run's.
	said := "  | " + strings.ReplaceAll(strings.TrimSpace(out), "\n", "\n  | ")
	switch {
	case err == nil && strings.Contains(said, "--- SKIP: "+t.Name()+" "):
		t.Skip(lastLogged(out))
	case err != nil || !strings.Contains(said, "--- PASS: "+t.Name()+" "):
		t.Fatalf("in its namespaces: %v\n%s", err, said)
	}
	t.Log("in its namespaces:\n" + said)
	return false
}

// lastLogged is the last line that a test logged, such as why it was skipped.
func lastLogged(output string) string {
	lines := regexp.MustCompile(`(?m)^\s+\w+\.go:\d+: (.*)`).FindAllStringSubmatch(output, -1)
	if len(lines) == 0 {
		return output
	}
	return lines[len(lines)-1][1]
}

// rerun takes a binary that is built already, as a build may need the network.
func rerun(t testing.TB, binary string, args ...string) (string, error) {
	t.Helper()
	self, err := os.Executable()
	Check(t, err)
	flag.Visit(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") {
			args = append(args, "-"+f.Name+"="+f.Value.String())
		}
	})
	// The shell is process 1, and reaps orphans.
	cmd := child.Command(t.Context(), "sh", append([]string{"-c", `"$@"; exit`, "sh", self}, args...)...)
	who := asRoot
	if os.Getuid() != 0 {
		who = asUser
	}
	cmd.Env = append(os.Environ(), isolatedVariable+"="+who, builtVariable+"="+binary, "LLMTOP_LAB="+Dir(t))
	var out []byte
	if err = unshare(cmd.SysProcAttr); err == nil {
		out, err = cmd.CombinedOutput()
	}
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && !ran {
		Skip(t, "no namespaces can be made here: %v", err)
	}
	return string(out), err
}
