// Package screen tests the binary's screen, in a pty with a terminal emulator at its other end.
package screen

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"llmtop/test/lab"
	"llmtop/test/screen/terminal"
)

func llmtop(t *testing.T, args ...string) *terminal.Session {
	t.Helper()
	return terminal.Run(t, lab.NewUser(t).Command(t, args...))
}

func sound(t *testing.T, s *terminal.Session) {
	t.Helper()
	lab.Until(t, "a sound terminal", func() bool { return s.Sound() == nil })
}

func mock(t *testing.T) string { return lab.Serve(t, lab.MockLlama("mock")) }

func TestEveryWayOutLeavesTheTerminalSound(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		keys   string
		signal os.Signal
		code   int
	}{
		"q":                      {keys: "q"},
		"Ctrl-C":                 {keys: "\x03", code: 130},
		"SIGTERM":                {signal: syscall.SIGTERM, code: 130},
		"SIGHUP":                 {signal: syscall.SIGHUP, code: 130},
		"no shell to suspend to": {keys: "\x1aq"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := lab.NewUser(t).Command(t, mock(t))
			s := terminal.Run(t, cmd).See(`mock`)
			if s.Sound() == nil {
				t.Fatal("the running screen should have changed the terminal")
			}
			s.Press(c.keys)
			if c.signal != nil {
				lab.Check(t, cmd.Process.Signal(c.signal))
			}
			s.Exits(c.code)
			sound(t, s)
		})
	}
}

func TestDroppedConnectionEndsIt(t *testing.T) {
	t.Parallel()
	s := llmtop(t, mock(t))
	s.See(`mock`)
	s.Close()
	s.Exits(130)
}

func TestCtrlZGivesTheShellBackAndFgTheScreen(t *testing.T) {
	t.Parallel()
	user := lab.NewUser(t)
	shell := exec.CommandContext(t.Context(), lab.Program(t, "bash"), "--norc", "--noediting", "-i")
	shell.Env = slices.Concat(user.Command(t).Env, []string{"PS1=ready> ", "HISTFILE="})
	s := terminal.Run(t, shell)
	s.See(`ready>`)
	s.Press(fmt.Sprintf("%s %s\n", user.Binary, mock(t))).See(`mock .*busy`)
	s.Press("\x1a").See(`Stopped`)
	sound(t, s)
	s.Press("fg\n").See(`mock .*busy`)
	sound(t, s.Press("q"))
	s.Press("echo status $?\n").See(`status 0`)
}

func TestScreenComesUpWhileItsTargetHangs(t *testing.T) {
	t.Parallel()
	hung := lab.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	s := llmtop(t, hung)
	s.See(hung[strings.LastIndex(hung, ":"):])
	s.Press("q").Exits(0)
}

func TestResizeFillsTheNewSize(t *testing.T) {
	t.Parallel()
	s := llmtop(t, mock(t))
	s.See(`decode .*\d tok/s`)
	for _, size := range [][2]int{{250, 70}, {80, 24}, {160, 50}} {
		lab.Check(t, s.Resize(size[0], size[1]))
		s.See(fmt.Sprintf(`\A llmtop.*\n(.*\n){%d}.{%d}q quit *\z`, size[1]-2, size[0]-7))
		s.See(fmt.Sprintf(`(?m)^╭ decode .{%d}╮$`, size[0]-10))
	}
	lab.Check(t, s.Resize(50, 10))
	s.See(`needs 60×16`)
}

func TestHistoryThatCannotBeWrittenIsANoticeOnTheScreen(t *testing.T) {
	t.Parallel()
	user := lab.NewUser(t)
	lab.Check(t, os.MkdirAll(filepath.Dir(user.StateDir), 0o700))
	lab.Check(t, os.WriteFile(user.StateDir, nil, 0o600))
	s := terminal.Run(t, user.Command(t, mock(t))).See(`history cannot be`).See(`mock .*busy`)
	if strings.Contains(s.Output(), "llmtop: the history") { // a path in the notice can end in "llmtop: "
		t.Error("a message was printed over the screen")
	}
}

func TestMouseOpensAViewUnlessItIsTurnedOff(t *testing.T) {
	t.Parallel()
	const reportsMouse, clickOnThirdTab = "\x1b[?1002h", "\x1b[<0;24;2M\x1b[<0;24;2m"
	with, without := llmtop(t, mock(t)), llmtop(t, "--no-mouse", mock(t))
	with.See(`mock .*busy`).Press(clickOnThirdTab).See(`(?m)^╭ callers|No request yet`)
	without.See(`mock .*busy`)
	if !strings.Contains(with.Output(), reportsMouse) || strings.Contains(without.Output(), reportsMouse) {
		t.Error("the terminal should be asked for the mouse, except with --no-mouse")
	}
}

func TestEmptyScreenOffersTheDemo(t *testing.T) {
	if lab.Isolated(t) {
		llmtop(t).See(`(?s)RAM.*No LLM server.*llmtop demo`)
	}
}
