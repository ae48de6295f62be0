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
	"strings"
	"sync"
	"time"
	"unicode"

	"llmtop/internal/child"
	"llmtop/internal/crash"
	"llmtop/internal/sample"
)

const upgrade = "so the versions differ: add --install to copy this one"

// A login over ssh often has a bare PATH. The scripts go to the user's shell as
// sh -c '...', which means the same in fish and csh as long as they hold no
// quote, newline, backslash or '!'. Nothing from outside is ever put in them.
const runScript = `for p in "$HOME/.local/bin/llmtop" llmtop "$HOME/go/bin/llmtop" "$HOME/bin/llmtop" /usr/local/bin/llmtop /opt/homebrew/bin/llmtop; ` +
	`do command -v "$p" >/dev/null && exec "$p" agent; done; echo; echo "` + marker + `missing $(uname -sm)"`

// unfit is a problem that trying again will not solve.
type unfit struct{ error }

// session is one run of ssh.
type session struct {
	stdin  io.WriteCloser
	pipe   *os.File
	stdout *bufio.Reader
	stderr *tail
	kill   func()
	ended  chan struct{}
	// patience is how long a read may wait; zero for ever.
	patience time.Duration
	version  string
}

func (l *Link) arguments(script string, ask bool) []string {
	args := append([]string{}, l.options.SSH[1:]...)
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
	s := &session{stderr: &tail{}, kill: kill, ended: make(chan struct{})}
	cmd := child.Command(ctx, l.options.SSH[0], l.arguments(script, ask)...)
	// To read the terminal it must be in our process group; in a session of its own it has none.
	cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Setsid = false, !ask
	if ask {
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // so that it restores the echo
		s.stderr.copyTo(l.options.Messages)
	} else {
		cmd.Env = append(os.Environ(), "SSH_ASKPASS_REQUIRE=never")
		s.patience = 20 * time.Second
	}
	var far *os.File
	var err error
	if s.pipe, far, err = os.Pipe(); err == nil {
		defer far.Close()
		cmd.Stdout, cmd.Stderr = far, s.stderr
		if s.stdin, err = cmd.StdinPipe(); err == nil {
			err = cmd.Start()
		}
	}
	if err != nil {
		kill()
		_ = s.pipe.Close()
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) {
			err = unfit{fmt.Errorf("%s is not installed here: install OpenSSH's client", l.options.SSH[0])}
		}
		return nil, err
	}
	s.stdout = bufio.NewReader(s)
	context.AfterFunc(ctx, func() { _ = s.pipe.Close() })
	go func() {
		defer crash.Guard()
		_ = cmd.Wait()
		close(s.ended)
	}()
	return s, nil
}

func (s *session) Read(p []byte) (int, error) {
	var deadline time.Time
	if s.patience > 0 {
		deadline = time.Now().Add(s.patience)
	}
	_ = s.pipe.SetReadDeadline(deadline)
	return s.pipe.Read(p)
}

// greeting returns the next marked line, past whatever the login shell prints.
func (s *session) greeting() (word, rest string, err error) {
	for skipped := 0; skipped < 1<<20; {
		line, err := s.stdout.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", "", s.fail(err)
		}
		if said, ok := bytes.CutPrefix(line, []byte(marker)); ok {
			word, rest, _ = strings.Cut(sample.Clean(string(said)), " ")
			return word, rest, nil
		}
		skipped += len(line)
	}
	return "", "", unfit{errors.New("the login shell prints without end")}
}

// meet waits for the agent.
func (s *session) meet() error {
	word, rest, err := s.greeting()
	switch {
	case err != nil:
		return err
	case word == "missing" && platform(rest) == ownPlatform:
		return unfit{errors.New("llmtop is not installed there: add --install to copy this one to ~/.local/bin")}
	case word == "missing":
		return unfit{fmt.Errorf("llmtop is not installed there: add --install --from FILE, with a build for %s", platform(rest))}
	case word != "agent":
		return unfit{fmt.Errorf("%s %s", word, rest)}
	}
	spoken, version, _ := strings.Cut(rest, " ")
	if spoken != protocol {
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
		return fmt.Errorf("no answer for %v", s.patience)
	}
	select {
	case <-s.ended: // its last words are in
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

// tail keeps the end of ssh's stderr.
type tail struct {
	mu   sync.Mutex
	text []byte
	also io.Writer
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.also != nil {
		// The far machine writes here too. Prompts go to the terminal itself.
		_, _ = t.also.Write(bytes.Map(func(r rune) rune {
			if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
				return r
			}
			return -1
		}, p))
	}
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-2048):]
	return len(p), nil
}

// copyTo begins afresh, and shows what follows on w too, unless that is nil.
func (t *tail) copyTo(w io.Writer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.also, t.text = w, nil
}

// last is the last line that tells anything: after a jump host's failure, ssh adds two that do not.
func (t *tail) last() (said string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for line := range strings.Lines(string(t.text)) {
		empty := strings.Contains(line, "UNKNOWN port 65535") || strings.HasPrefix(line, "kex_exchange_identification") || strings.HasPrefix(line, "stdio forwarding failed")
		if line = sample.Scrub(line); line != "" && (!empty || said == "") {
			said = strings.TrimPrefix(line, "ssh: ")
		}
	}
	return said
}
