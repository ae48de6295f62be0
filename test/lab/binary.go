package lab

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"llmtop/internal/child"
)

var (
	plainBinary = sync.OnceValues(func() (string, error) { return build(false) })
	raceBinary  = sync.OnceValues(func() (string, error) { return build(true) })
)

// RaceVariable gives llmtop the race detector, if it is 1 and the test has that too. That takes ten
// times the CPU, so only the packages that test llmtops together set it for themselves.
const RaceVariable = "LLMTOP_LAB_RACE"

// Binary returns llmtop, built from this source tree once per run.
func Binary(t testing.TB) string {
	t.Helper()
	info, _ := debug.ReadBuildInfo()
	raced := info != nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if !raced || os.Getenv(RaceVariable) != "1" {
		return PlainBinary(t)
	}
	path, err := raceBinary()
	Check(t, err)
	return path
}

// PlainBinary is llmtop as users get it, for tests of its memory or speed.
func PlainBinary(t testing.TB) string {
	t.Helper()
	path, err := plainBinary()
	Check(t, err)
	return path
}

// build keeps a binary for each source tree in the lab, where other users can
// run it and the next test package finds it up to date.
func build(race bool) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	_, thisFile, _, _ := runtime.Caller(0)
	tree := sha256.Sum256(fmt.Append(nil, thisFile, race))
	path := filepath.Join(root, "builds", fmt.Sprintf("%x", tree[:6]), "llmtop")
	if os.Getenv(builtVariable) == path {
		return path, nil
	}
	cmd := exec.CommandContext(context.Background(), "go", "build", "-buildvcs=false", fmt.Sprint("-race=", race), "-o", path, "llmtop/cmd/llmtop")
	if !race {
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	return path, locked(path, func() error {
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("building llmtop: %w\n%s", err, out)
		}
		return nil
	})
}

// User runs llmtop with folders and an environment of its own. With no target
// llmtop looks for servers, so such a test must be Isolated.
type User struct {
	Binary string
	Home   string
	// ConfigDir and StateDir are llmtop's folders. They do not exist at first.
	ConfigDir, StateDir string
	// Env is the whole environment. Append to it: the last value of a name wins.
	Env []string
	UID int
}

// NewUser returns a user with the test's own uid.
func NewUser(t testing.TB) *User {
	t.Helper()
	return NewUserAs(t, 0)
}

// NewUserAs returns a user with another uid, which needs root.
func NewUserAs(t testing.TB, uid int) *User {
	t.Helper()
	home := TempDir(t, uid)
	return &User{
		Binary: Binary(t), Home: home, UID: uid,
		ConfigDir: home + "/config/llmtop", StateDir: home + "/state/llmtop",
		Env: []string{
			"PATH=" + os.Getenv("PATH"), "HOME=" + home, "LANG=C.UTF-8", "TERM=xterm-256color",
			"XDG_CONFIG_HOME=" + home + "/config", "XDG_STATE_HOME=" + home + "/state", "XDG_RUNTIME_DIR=" + home,
			// Keeps llmtop away from the machine's own daemon.
			"DOCKER_HOST=unix://" + home + "/no-docker.sock",
			"GORACE=atexit_sleep_ms=0",
		},
	}
}

// WriteConfig writes the user's config file.
func (u *User) WriteConfig(t testing.TB, text string) {
	t.Helper()
	Check(t, os.MkdirAll(u.ConfigDir, 0o755))
	path := filepath.Join(u.ConfigDir, "config.toml")
	Check(t, os.WriteFile(path, []byte(text), 0o600))
	if u.UID != 0 {
		Check(t, os.Chown(path, u.UID, u.UID))
	}
}

// Command returns an llmtop that is yet to be started, in a process group that
// is killed when the test ends. For a terminal, set SysProcAttr.Setpgid to false.
func (u *User) Command(t testing.TB, args ...string) *exec.Cmd {
	cmd := child.Command(t.Context(), u.Binary, args...)
	cmd.Env, cmd.Dir = u.Env, u.Home
	cmd.SysProcAttr.Credential = credential(u.UID)
	return cmd
}

// Result is what a finished llmtop left.
type Result struct {
	Stdout, Stderr string
	// Code is -1 if a signal ended it.
	Code int
}

// Run runs llmtop to its end.
func (u *User) Run(t testing.TB, args ...string) Result {
	t.Helper()
	return u.Start(t, args...).Wait(t)
}

// Llmtop is a running llmtop.
type Llmtop struct {
	PID            int
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

// Start runs llmtop in the background. A panic or a data race in it fails the test.
func (u *User) Start(t testing.TB, args ...string) *Llmtop {
	t.Helper()
	l := &Llmtop{cmd: u.Command(t, args...), exited: make(chan struct{})}
	l.cmd.Stdout, l.cmd.Stderr = &l.stdout, &l.stderr
	Check(t, l.cmd.Start())
	l.PID = l.cmd.Process.Pid
	go func() {
		_ = l.cmd.Wait() // Result has the code
		close(l.exited)
	}()
	t.Cleanup(func() {
		<-l.exited
		if said := l.Stderr(); strings.Contains(said, "DATA RACE") || strings.Contains(said, "\ngoroutine ") {
			t.Errorf("llmtop %q:\n%s", args, said)
		}
	})
	return l
}

// Stdout is what it has printed so far.
func (l *Llmtop) Stdout() string { return l.stdout.String() }

// Stderr is what it has printed there so far.
func (l *Llmtop) Stderr() string { return l.stderr.String() }

// Running reports whether it has yet to end.
func (l *Llmtop) Running() bool { return !closed(l.exited) }

// Wait waits for it to end by itself.
func (l *Llmtop) Wait(t testing.TB) Result {
	t.Helper()
	Until(t, fmt.Sprintf("%q to end", l.cmd.Args), func() bool { return !l.Running() })
	return Result{l.Stdout(), l.Stderr(), l.cmd.ProcessState.ExitCode()}
}

// Stop sends it a signal, and waits for its end.
func (l *Llmtop) Stop(t testing.TB, signal os.Signal) Result {
	t.Helper()
	if err := l.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		Check(t, err)
	}
	return l.Wait(t)
}

type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string { return o.from(0) }

func (o *output) from(offset int) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.buf.Bytes()[offset:])
}
