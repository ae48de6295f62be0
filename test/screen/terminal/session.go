package terminal

import (
	"image/color"
	"os/exec"
	"regexp"
	"testing"

	"llmtop/test/lab"
)

// Session is a program that a test works on a terminal.
type Session struct {
	*Terminal
	t   testing.TB
	cmd *exec.Cmd
}

// Run starts cmd on a dark terminal of 120×40, which hangs up when the test ends.
func Run(t testing.TB, cmd *exec.Cmd) *Session {
	t.Helper()
	return RunOn(t, cmd, color.Black)
}

// RunOn is Run with another background.
func RunOn(t testing.TB, cmd *exec.Cmd, background color.Color) *Session {
	t.Helper()
	term, err := Open(120, 40, background)
	lab.Check(t, err)
	lab.Check(t, term.Start(cmd))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the screen:\n%s", term.Text())
		}
		term.Close()
		_ = cmd.Wait()
	})
	return &Session{term, t, cmd}
}

// See waits until the screen matches.
func (s *Session) See(pattern string) *Session {
	s.t.Helper()
	re := regexp.MustCompile(pattern)
	lab.Until(s.t, pattern+" on the screen", func() bool { return re.MatchString(s.Text()) })
	return s
}

// Press types keys.
func (s *Session) Press(keys string) *Session {
	s.t.Helper()
	_, err := s.Master.WriteString(keys)
	lab.Check(s.t, err)
	return s
}

// Exits waits for the program's end, which must be with this code.
func (s *Session) Exits(code int) {
	s.t.Helper()
	_ = s.cmd.Wait()
	if s.cmd.ProcessState.ExitCode() != code {
		s.t.Errorf("it ended with %v, want exit status %d", s.cmd.ProcessState, code)
	}
}
