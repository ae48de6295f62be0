// Package screen tests the binary's screen, in a pty with a terminal emulator at its other end.
package screen

import (
	"fmt"
	"image/color"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"llmtop/test/lab"
	"llmtop/test/screen/terminal"
)

type session struct {
	*terminal.Terminal
	t   *testing.T
	cmd *exec.Cmd
}

func open(t *testing.T, cmd *exec.Cmd, background color.Color) *session {
	t.Helper()
	term, err := terminal.Open(100, 30, background)
	lab.Check(t, err)
	lab.Check(t, term.Start(cmd))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the screen:\n%s", term.Text())
		}
		term.Close()
		_ = cmd.Wait()
	})
	return &session{term, t, cmd}
}

func llmtop(t *testing.T, user *lab.User, args ...string) *session {
	t.Helper()
	return open(t, user.Command(t, args...), color.Black)
}

// see waits until the screen matches.
func (s *session) see(pattern string) {
	s.t.Helper()
	re := regexp.MustCompile(pattern)
	lab.Until(s.t, pattern+" on the screen", func() bool { return re.MatchString(s.Text()) })
}

func (s *session) press(keys string) *session {
	s.t.Helper()
	_, err := s.Master.WriteString(keys)
	lab.Check(s.t, err)
	return s
}

func (s *session) sound() {
	s.t.Helper()
	lab.Until(s.t, "a sound terminal", func() bool { return s.Sound() == nil })
}

func (s *session) exits(code int) {
	s.t.Helper()
	if _ = s.cmd.Wait(); s.cmd.ProcessState.ExitCode() != code {
		s.t.Errorf("it ended with %v, want exit status %d", s.cmd.ProcessState, code)
	}
}

func mock(t *testing.T) string { return lab.Serve(t, lab.MockLlama("mock")) }

func TestEveryWayOutLeavesTheTerminalSound(t *testing.T) {
	for name, c := range map[string]struct {
		leave func(*session)
		code  int
	}{
		"q":                      {func(s *session) { s.press("q") }, 0},
		"Ctrl-C":                 {func(s *session) { s.press("\x03") }, 130},
		"SIGINT":                 {func(s *session) { _ = s.cmd.Process.Signal(syscall.SIGINT) }, 130},
		"SIGHUP":                 {func(s *session) { _ = s.cmd.Process.Signal(syscall.SIGHUP) }, 130},
		"no shell to suspend to": {func(s *session) { s.press("\x1aq") }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := llmtop(t, lab.NewUser(t), mock(t))
			if s.see(`mock`); s.Sound() == nil {
				t.Fatal("the running screen should have changed the terminal")
			}
			c.leave(s)
			s.exits(c.code)
			s.sound()
		})
	}
}

func TestDroppedConnectionEndsIt(t *testing.T) {
	s := llmtop(t, lab.NewUser(t), mock(t))
	s.see(`mock`)
	s.Close()
	s.exits(130)
}

func TestCtrlZGivesTheShellBackAndFgTheScreen(t *testing.T) {
	user := lab.NewUser(t)
	shell := exec.CommandContext(t.Context(), lab.Program(t, "bash"), "--norc", "--noediting", "-i")
	shell.Env = slices.Concat(user.Command(t).Env, []string{"PS1=ready> ", "HISTFILE="})
	s := open(t, shell, color.Black)
	s.see(`ready>`)
	s.press(fmt.Sprintf("%s %s\n", user.Binary, mock(t))).see(`mock .*busy`)
	s.press("\x1a").see(`Stopped`)
	s.sound()
	s.press("fg\n").see(`mock .*busy`)
	s.press("q").sound()
	s.press("echo status $?\n").see(`status 0`)
}

func TestScreenComesUpWhileItsTargetHangs(t *testing.T) {
	hung := lab.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	s := llmtop(t, lab.NewUser(t), hung)
	s.see(hung[strings.LastIndex(hung, ":"):])
	s.press("q").exits(0)
}

func TestResizeFillsTheNewSize(t *testing.T) {
	s := llmtop(t, lab.NewUser(t), mock(t))
	s.see(`decode .*\d tok/s`)
	for _, size := range [][2]int{{250, 70}, {80, 24}, {160, 50}} {
		lab.Check(t, s.Resize(size[0], size[1]))
		s.see(fmt.Sprintf(`\A llmtop.*\n(.*\n){%d}.{%d}q quit *\z`, size[1]-2, size[0]-7))
		s.see(fmt.Sprintf(`(?m)^╭ decode .{%d}╮$`, size[0]-10))
	}
	lab.Check(t, s.Resize(50, 10))
	s.see(`needs 60×16`)
}

func TestOutputSuitsTheTerminal(t *testing.T) {
	for name, c := range map[string]struct {
		env        string
		background color.Color
		has, lacks string
	}{
		"dark":       {"A=", color.Black, `38;5;80[;m]`, `38;5;30[;m]`},
		"light":      {"A=", color.White, `38;5;30[;m]`, `38;2;`},
		"16 colours": {"TERM=xterm", color.Black, `[\[;]36[;m]`, `38;[25];`},
		"NO_COLOR":   {"NO_COLOR=yes", color.Black, `╭`, `[\[;][349]\d[\d;]*m`},
		"ASCII":      {"LC_ALL=C", color.Black, `\+`, `[^\x00-\x7f]`},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := lab.NewUser(t).Command(t, mock(t))
			cmd.Env = append(cmd.Env, c.env)
			s := open(t, cmd, c.background)
			s.see(`mock .*busy`)
			lab.Until(t, c.has, func() bool { return regexp.MustCompile(c.has).MatchString(s.Output()) })
			if found := regexp.MustCompile(c.lacks).FindString(s.Output()); found != "" {
				t.Errorf("the output has %q", found)
			}
		})
	}
}

func TestEmptyScreenOffersTheDemo(t *testing.T) {
	if lab.Isolated(t) {
		llmtop(t, lab.NewUser(t)).see(`(?s)RAM.*No LLM server.*llmtop demo`)
	}
}
