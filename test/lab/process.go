package lab

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"llmtop/internal/child"
)

// Command is a program to run in the background.
type Command struct {
	// Args begins with the program.
	Args []string
	// Env is added to PATH, the only variable that is inherited.
	Env []string
	// UID is the user to run as, if not zero. It needs no account, but it needs root.
	UID int
	// Piped sends its output through a pipe, so that llmtop cannot read it, as it cannot a terminal.
	Piped bool
	// Nice lets it yield to llmtop and to the test, as a server that generates takes all the CPU that it gets.
	Nice bool
}

// Process is a running Command. It and its children end with the test, and a
// failed test shows the end of its log.
type Process struct {
	Command
	PID int
	// LogPath is the file that has its stdout and stderr.
	LogPath string
	exited  chan struct{}
}

// Start runs a program until the test ends.
func Start(t testing.TB, c Command) *Process {
	t.Helper()
	p := &Process{Command: c, LogPath: filepath.Join(TempDir(t, c.UID), "log")}
	p.start(t)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			lines := strings.Split(p.Log(), "\n")
			t.Logf("the log of %q ends:\n%.3000s", c.Args, strings.Join(lines[max(0, len(lines)-12):], "\n"))
		}
	})
	return p
}

func (p *Process) start(t testing.TB) {
	t.Helper()
	log, err := os.OpenFile(p.LogPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	Check(t, err)
	cmd := child.Command(context.Background(), p.Args[0], p.Args[1:]...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, p.Env...)
	cmd.Dir = filepath.Dir(p.LogPath)
	cmd.Stdout = log
	if p.Piped {
		cmd.Stdout, cmd.WaitDelay = io.MultiWriter(log), time.Second
	}
	cmd.Stderr = cmd.Stdout
	cmd.SysProcAttr.Credential = credential(p.UID)
	Check(t, cmd.Start())
	if p.Nice {
		const niceness = 10
		_ = syscall.Setpriority(syscall.PRIO_PGRP, cmd.Process.Pid, niceness) // it may have ended already
	}
	exited := make(chan struct{})
	p.PID, p.exited = cmd.Process.Pid, exited
	go func() {
		_ = cmd.Wait() // most are killed
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = log.Close()
		close(exited)
	}()
}

func credential(uid int) *syscall.Credential {
	if uid == 0 {
		return nil
	}
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}
}

// Running reports whether the process has yet to end.
func (p *Process) Running() bool { return !closed(p.exited) }

// Signal signals the process, but not its children.
func (p *Process) Signal(signal syscall.Signal) {
	if p.Running() {
		_ = syscall.Kill(p.PID, signal) // it may just have ended
	}
}

// Kill ends the process and its children at once, and waits for it.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop asks the process to end, and waits until it has.
func (p *Process) Stop(t testing.TB) {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	Until(t, p.Args[0]+" to end", func() bool { return !p.Running() })
}

// Log is all that it has printed, over restarts too.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.LogPath) // start made it
	return string(text)
}

// Children are the PIDs of its children.
func (p *Process) Children() []int {
	children, _ := (&process.Process{Pid: int32(p.PID)}).Children() // having none is an error
	pids := make([]int, len(children))
	for i, c := range children {
		pids[i] = int(c.Pid)
	}
	return pids
}

// CPUTime is the processor time that a process has used.
func CPUTime(t testing.TB, pid int) time.Duration {
	t.Helper()
	times, err := (&process.Process{Pid: int32(pid)}).Times()
	Check(t, err)
	return time.Duration((times.User + times.System) * float64(time.Second))
}
