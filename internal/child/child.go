// Package child runs other programs: with no shell, with bounded output, and
// never outliving llmtop.
package child

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Command is exec.CommandContext for a program in a process group of its own.
// The group is killed when ctx ends.
func Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.SysProcAttr = attributes()
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	return cmd
}

// ErrFlood is the error of a program that printed more than its limit.
var ErrFlood = errors.New("printed too much")

// Output runs a program and returns what it printed, which may be limit bytes at most.
func Output(ctx context.Context, limit int, name string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stdout := &capped{limit: limit, full: func() { cancel(ErrFlood) }}
	stderr := &capped{limit: 1 << 10, full: func() {}}
	cmd := Command(ctx, name, args...)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	err := cmd.Run()
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err == nil {
		return stdout.buf.Bytes(), nil
	}
	if said, _, _ := strings.Cut(strings.TrimSpace(stderr.buf.String()), "\n"); said != "" {
		err = fmt.Errorf("%w: %s", err, said)
	}
	return stdout.buf.Bytes(), fmt.Errorf("%s: %w", filepath.Base(name), err)
}

type capped struct {
	buf   bytes.Buffer
	limit int
	full  func()
}

func (c *capped) Write(p []byte) (int, error) {
	room := c.limit - c.buf.Len()
	if len(p) > room {
		c.full()
	}
	c.buf.Write(p[:min(room, len(p))])
	return len(p), nil
}
