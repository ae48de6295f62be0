package lab

import (
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"llmtop/internal/child"
)

const (
	isolatedVariable = "LLMTOP_LAB_ISOLATED"
	asRoot, asUser   = "root", "user"
)

// Isolated runs the calling test again with processes and a loopback of its own,
// where it sees no other server and every port is free. It reports whether this
// is that run. Call it before anything that must not happen twice:
//
//	if !lab.Isolated(t) {
//		return
//	}
func Isolated(t *testing.T) bool {
	t.Helper()
	if os.Getenv(isolatedVariable) != "" {
		Check(t, furnish())
		return true
	}
	pattern := strings.Split(t.Name(), "/")
	for i, part := range pattern {
		pattern[i] = "^" + regexp.QuoteMeta(part) + "$"
	}
	self, err := os.Executable()
	Check(t, err)
	// The shell is process 1, and reaps orphans.
	cmd := child.Command(t.Context(), "sh", "-c", `"$@"; exit`, "sh", self, "-test.v", "-test.run="+strings.Join(pattern, "/"))
	who := asRoot
	if os.Getuid() != 0 {
		who = asUser
	}
	cmd.Env = append(os.Environ(), isolatedVariable+"="+who, "LLMTOP_LAB="+Dir(t))
	var out []byte
	if err = unshare(cmd.SysProcAttr); err == nil {
		out, err = cmd.CombinedOutput()
	}
	// Indented, so that its verdicts are not taken for this run's.
	said := "  | " + strings.ReplaceAll(strings.TrimSpace(string(out)), "\n", "\n  | ")
	_, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case err != nil && !ran:
		Skip(t, "no namespaces can be made here: %v", err)
	case err == nil && strings.Contains(said, "--- SKIP: "+t.Name()+" "):
		t.Skip(said)
	case err != nil || !strings.Contains(said, "--- PASS: "+t.Name()+" "):
		t.Fatalf("in its namespaces: %v\n%s", err, said)
	}
	t.Log("in its namespaces:\n" + said)
	return false
}
