//go:build linux

package remote

import (
	"path/filepath"
	"strings"
	"testing"

	"llmtop/test/lab"
	"llmtop/test/screen/terminal"
)

func TestPromptsComeBeforeTheScreenAndNeverAfter(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	m := startMachine(t, "open sesame")
	m.install(t)
	m.write(t, "known_hosts", "")
	lab.StartLlama(t, lab.Options{})
	s := terminal.Run(t, m.near.Command(t, "ssh://far"))
	s.See(`continue connecting`).Press("yes\n").See(`passphrase`).Press("open sesame\n").See(`llama-server.* idle`)
	m.cable.cut()
	s.See(`Permission denied`).Press("q").Exits(0)
	if n := strings.Count(s.Output(), "Enter passphrase"); n != 1 {
		t.Errorf("it asked %d times", n)
	}
	nothingLeft(t)
}

func TestCtrlCKeepsTheSweepOfAHostThatPrompted(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	m := startMachine(t, "open sesame")
	m.install(t)
	lab.StartLlama(t, lab.Options{})
	s := terminal.Run(t, m.near.Command(t, "bench", "--gen-tokens", "2000", "--repeat", "100", "ssh://behind"))
	s.See(`passphrase`).Press("open sesame\n").See(`(?s)passphrase.*passphrase`).Press("open sesame\n")
	s.See(`%`).Press("\x03").Exits(130)
	if runs, _ := filepath.Glob(m.near.StateDir + "/runs/*.json"); len(runs) != 1 {
		t.Errorf("saved here: %v", runs)
	}
	nothingLeft(t)
}

func TestCtrlCAtAPromptLeavesNothing(t *testing.T) {
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	m := startMachine(t, "open sesame")
	// ssh goes on to its next key after an interrupted prompt, and so would ask again.
	m.addKey(t, "other", "open sesame")
	for _, target := range []string{"ssh://far", "ssh://behind"} {
		// The shell stays, as a user's does, so that the terminal is not hung up.
		cmd := m.near.Command(t, target)
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `trap : INT; "$@"; echo "status $?"; exec sleep 600`, "sh"}, cmd.Args...)
		s := terminal.Run(t, cmd).See(`passphrase`).Press("\x03").See(`status 130`)
		nothingLeft(t)
		lab.Check(t, s.Sound())
	}
}
