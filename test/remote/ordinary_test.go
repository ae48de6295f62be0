//go:build linux

package remote

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"llmtop/test/lab"
)

// logInAs gives later logins to a user with no rights and no group.
func (m *machine) logInAs(t *testing.T, uid int) {
	m.far = lab.NewUserAs(t, uid)
	m.setLogin(t, lab.Program(t, "setpriv"), fmt.Sprint("--reuid=", uid), fmt.Sprint("--regid=", uid), "--clear-groups")
}

func TestOrdinaryUsersFilesArePrivateAndAReadOnlyHomeIsNamed(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	m := startMachine(t, "")
	m.logInAs(t, 61003)
	server := lab.StartLlama(t, lab.Options{})
	sweep := []string{"bench", "--gen-tokens", "8", "--repeat", "1", "ssh://far"}
	umask := syscall.Umask(0)
	if r := m.near.Run(t, append(sweep, "--install")...); r.Code != 0 {
		t.Fatalf("%+v", r)
	}
	if r := m.near.Run(t, "events", "--since", "1h", "ssh://far"); !strings.Contains(r.Stdout, "nothing was ever recorded there") {
		t.Errorf("events: %+v", r)
	}
	m.near.Run(t, "watch", "--count", "1", "--record", "bug.gz", "ssh://far")
	m.recordEnd(t, server)
	syscall.Umask(umask)
	var written []string
	for _, home := range []string{m.near.Home, m.far.Home} {
		lab.Check(t, filepath.Walk(home, func(path string, info fs.FileInfo, err error) error {
			if written = append(written, path); err == nil && path != home && info.Mode()&0o077 != 0 {
				t.Errorf("%s is %v", path, info.Mode())
			}
			return err
		}))
	}
	for _, part := range []string{"/bin/llmtop", "/runs/", "/history/", "/bug.gz"} {
		if !strings.Contains(strings.Join(written, " "), part) {
			t.Errorf("no %s among %v", part, written)
		}
	}

	lab.Check(t, syscall.Mount(m.far.Home, m.far.Home, "", syscall.MS_BIND, ""))
	t.Cleanup(func() { _ = syscall.Unmount(m.far.Home, syscall.MNT_DETACH) })
	lab.Check(t, syscall.Mount("", m.far.Home, "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY, ""))
	server.Restart(t)
	r := m.near.Run(t, sweep...)
	if runs, _ := filepath.Glob(m.near.StateDir + "/runs/*.json"); len(runs) != 2 || !strings.Contains(r.Stderr, "on far: cannot save") {
		t.Errorf("saved here: %v, after %+v", runs, r)
	}
	if r := m.near.Run(t, "doctor", "ssh://far"); !regexp.MustCompile(`(?s)kernel log on far: .*history on far: \S+ cannot be written: read-only`).MatchString(r.Stdout) {
		t.Errorf("doctor: %+v", r)
	}
	if r := m.near.Run(t, "watch", "--install", "ssh://far"); r.Code != 1 || !strings.Contains(r.Stderr, "far: cannot write ~/.local/bin") {
		t.Errorf("install: %+v", r)
	}
}
