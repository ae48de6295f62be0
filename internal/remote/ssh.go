package remote

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"llmtop/internal/child"
	"llmtop/internal/crash"
	"llmtop/internal/text"
)

const upgrade = "so the versions differ: add --install to copy this one"

// A login over ssh often has a bare PATH. The scripts go to the user's shell as
// sh -c '...', which means the same in fish and csh as long as they hold no
// quote, newline, backslash or '!'. Nothing from outside is ever put in them.
const runScript = `for p in "$HOME/.local/bin/llmtop" llmtop "$HOME/go/bin/llmtop" "$HOME/bin/llmtop" /usr/local/bin/llmtop /opt/homebrew/bin/llmtop; ` +
	`do command -v "$p" >/dev/null && exec "$p" agent; done; echo; echo "` + marker + `missing $(uname -sm)"`

// How long a login may take without prompts, and with them. The second is sshd's default LoginGraceTime.
var quietLogin, askingLogin = 20 * time.Second, 2 * time.Minute

// errSilent is a login or a link that took too long.
var errSilent = errors.New("no answer")

// unfit is a problem that lasts until the user does something, such as a missing or too old llmtop.
type unfit struct{ error }

// pipe is what the far side writes to.
type pipe interface {
	io.ReadCloser
	SetReadDeadline(time.Time) error
}

// session is one run of ssh, or one connection to a socket.
type session struct {
	stdin  io.WriteCloser
	pipe   pipe
	stdout *bufio.Reader
	stderr *tail
	kill   func()
	ended  chan struct{}
	// patience is how long the far side may take over its next step.
	patience time.Duration
	version  string
}

func (l *Link) commandLine(script string, ask bool) (args []string) {
	if ask {
		// On our terminal ssh gets Ctrl-C too, but it must stay up to bring back a cancelled sweep's
		// result. ssh keeps ignoring a signal that was ignored when it started, so a shell ignores it first.
		args = []string{"/bin/sh", "-c", `trap "" INT HUP; exec "$@"`, "sh"}
	}
	args = append(args, l.options.SSH...)
	// What the user's config sets up for logins must not open a port, replace
	// the command, or stay behind.
	args = append(args, "-T", "-x", "-a", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none", "-o", "ControlMaster=no")
	if !ask {
		args = append(args, "-o", "BatchMode=yes", "-o", "ConnectTimeout=8")
	}
	if l.User != "" {
		args = append(args, "-l", l.User)
	}
	if l.Port != "" {
		args = append(args, "-p", l.Port)
	}
	return append(args, "--", l.Host, "sh -c '"+script+"'")
}

// start runs ssh. Only with ask can it, or a jump host's ssh, prompt for anything.
func (l *Link) start(script string, ask bool) (*session, error) {
	ctx, kill := context.WithCancel(context.Background())
	s := &session{stderr: &tail{}, kill: kill, ended: make(chan struct{}), patience: quietLogin}
	args := l.commandLine(script, ask)
	cmd := child.Command(ctx, args[0], args[1:]...)
	// To read the terminal it must be in our process group; in a session of its own it has none.
	cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Setsid = false, !ask
	if ask {
		cmd.Cancel = func() error { return terminate(cmd.Process.Pid) }
		s.patience = askingLogin
		s.stderr.copyTo(l.options.Messages)
	} else {
		cmd.Env = append(os.Environ(), "SSH_ASKPASS_REQUIRE=never")
	}
	near, far, err := os.Pipe()
	s.pipe = near
	if err == nil {
		defer far.Close()
		cmd.Stdout, cmd.Stderr = far, s.stderr
		s.stdin, err = cmd.StdinPipe()
		if err == nil {
			err = cmd.Start()
		}
	}
	if err != nil {
		kill()
		_ = s.pipe.Close()
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) {
			err = unfit{fmt.Errorf("%s is not installed here: install OpenSSH's client", args[0])}
		}
		return nil, err
	}
	s.stdout = bufio.NewReader(s.pipe)
	s.wait()
	context.AfterFunc(ctx, func() { _ = s.pipe.Close() })
	crash.Go(func() {
		_ = cmd.Wait()
		close(s.ended)
	})
	return s, nil
}

// terminate ends an ssh that has no process group of its own, and those that it runs to reach a
// jump host. SIGTERM lets one at a prompt turn the echo back on. It is sent again, as one that
// gets it while it writes a prompt goes on to wait for the answer.
func terminate(pid int) error {
	left := []*process.Process{{Pid: int32(pid)}}
	for i := 0; i < len(left); i++ {
		children, _ := left[i].Children() // having none is an error
		left = append(left, children...)
	}
	for range 20 {
		left = slices.DeleteFunc(left, func(p *process.Process) bool { return syscall.Kill(int(p.Pid), syscall.SIGTERM) != nil })
		if len(left) == 0 {
			break
		}
		time.Sleep(25 * time.Millisecond)
	}
	return nil
}

// wait restarts the time that the far side has to answer.
func (s *session) wait() { _ = s.pipe.SetReadDeadline(time.Now().Add(s.patience)) }

// Read restarts that time: any data shows that the link is alive.
func (s *session) Read(p []byte) (int, error) {
	s.wait()
	return s.stdout.Read(p)
}

// Write also counts as a sign of life: a file goes out over a slow link with no answer until its end.
func (s *session) Write(p []byte) (int, error) {
	s.wait()
	return s.stdin.Write(p)
}

// greeting returns the next marked line, past whatever the login shell prints.
func (s *session) greeting() (word, rest string, err error) {
	for skipped := 0; skipped < 1<<20; {
		line, err := s.stdout.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", "", s.fail(err)
		}
		if said, ok := bytes.CutPrefix(line, []byte(marker)); ok {
			word, rest, _ = strings.Cut(text.Clean(string(said)), " ")
			return word, rest, nil
		}
		skipped += len(line)
	}
	return "", "", unfit{errors.New("the login shell prints without end")}
}

// meet reads the agent's greeting, and checks that it speaks our protocol.
func (s *session) meet() error {
	word, rest, err := s.greeting()
	switch {
	case err != nil:
		return err
	case word == "missing" && platform(rest) == ownPlatform:
		return unfit{errors.New("llmtop is not installed there: add --install to copy this one to ~/.local/bin")}
	case word == "missing":
		return unfit{fmt.Errorf("llmtop is not installed there: add --install --from FILE, with a build for %s", platform(rest))}
	case word == "failed:":
		return unfit{errors.New(rest)}
	case word != "agent":
		return unfit{fmt.Errorf("%s %s", word, rest)}
	}
	spoken, version, _ := strings.Cut(rest, " ")
	if spoken != protocol && spoken != oldProtocol {
		return unfit{fmt.Errorf("llmtop %s there speaks protocol %s, not %s, %s", version, spoken, protocol, upgrade)}
	}
	s.version = version
	s.stderr.copyTo(nil)
	return nil
}

// fail ends the session after a read failed, and names the cause.
func (s *session) fail(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.close()
		return fmt.Errorf("%w for %v", errSilent, s.patience)
	}
	select {
	case <-s.ended: // all of ssh's stderr has been read
	case <-time.After(time.Second):
	}
	s.close()
	if said := s.stderr.last(); said != "" {
		return errors.New(said)
	}
	return errors.New("the connection closed")
}

func (s *session) close() {
	_ = s.stdin.Close()
	s.kill()
	<-s.ended
}
