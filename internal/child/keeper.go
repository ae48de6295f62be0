package child

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"llmtop/internal/crash"
)

// keeperName is a keeper's whole command line. It is not llmtop's, so that
// killing llmtop by name leaves the keeper to clean up.
const keeperName = "child-keeper"

// How long a program has to end by itself: after Stop, and after llmtop died.
const (
	stopGrace   = 5 * time.Second
	orphanGrace = 500 * time.Millisecond
)

// Tree is a program and all its descendants. Its parent is a second llmtop process, the keeper,
// which reads a pipe from this one and ends the whole tree when that pipe closes.
type Tree struct {
	lifeline *os.File
	done     chan struct{}
	err      error
}

// StartTree runs a program with no input. The writers are called until Done.
func StartTree(args []string, stdout, stderr io.Writer) (*Tree, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	orders, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer orders.Close()
	verdicts, verdict, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	defer verdict.Close()
	keeper := &exec.Cmd{
		Path: self, Args: []string{keeperName}, Stdout: stdout, Stderr: stderr, ExtraFiles: []*os.File{orders, verdict},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, WaitDelay: time.Second,
	}
	if err := keeper.Start(); err != nil {
		return nil, errors.Join(err, lifeline.Close(), verdicts.Close())
	}
	t := &Tree{lifeline: lifeline, done: make(chan struct{})}
	crash.Go(func() {
		defer close(t.done)
		defer lifeline.Close()
		defer verdicts.Close()
		err := keeper.Wait()
		if said, _ := io.ReadAll(verdicts); len(said) > 0 {
			t.err = errors.New(string(said))
		} else if !errors.Is(err, exec.ErrWaitDelay) {
			t.err = err
		}
	})
	words := make([][]byte, len(args)) // as bytes, for a file's name need not be UTF-8
	for i, arg := range args {
		words[i] = []byte(arg)
	}
	return t, json.NewEncoder(lifeline).Encode(words)
}

// Done is closed when the program has ended, and nothing that it started is left.
func (t *Tree) Done() <-chan struct{} { return t.done }

// Err says how the program ended, once it is Done: nil for exit status 0.
func (t *Tree) Err() error { return t.err }

// Stop ends the tree, with SIGTERM and then SIGKILL, and waits for that.
func (t *Tree) Stop() {
	_, _ = t.lifeline.WriteString("stop")
	<-t.done
}

// IsKeeper says whether a command line is a keeper's.
func IsKeeper(args []string) bool { return len(args) == 1 && args[0] == keeperName }

// KeepIfAsked does not return in a process that StartTree started. A program
// that uses StartTree calls it first.
func KeepIfAsked() {
	if !IsKeeper(os.Args) {
		return
	}
	syscall.CloseOnExec(3)
	syscall.CloseOnExec(4)
	if err := keep(bufio.NewReader(os.NewFile(3, "orders"))); err != nil {
		fmt.Fprint(os.NewFile(4, "verdict"), err)
	}
	os.Exit(0)
}

func keep(orders *bufio.Reader) error {
	runtime.LockOSThread() // Pdeathsig fires when the thread that started the child ends, so keep this one
	var words [][]byte
	line, _ := orders.ReadBytes('\n')
	if json.Unmarshal(line, &words) != nil || len(words) == 0 {
		return errors.New("got no command")
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	adoptOrphans()
	cmd := exec.Command(string(words[0]))
	for _, word := range words[1:] {
		cmd.Args = append(cmd.Args, string(word))
	}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, attributes()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("could not be started: %w", err)
	}
	pid := cmd.Process.Pid
	ended, empty, told := make(chan error, 1), make(chan struct{}), make(chan time.Duration, 2)
	crash.Go(func() {
		reap(pid, ended, empty)
	})
	crash.Go(func() {
		if _, err := orders.ReadByte(); err == nil {
			told <- stopGrace
			_, _ = io.Copy(io.Discard, orders)
		}
		told <- orphanGrace
	})
	verdict, grace := errors.New("was stopped"), orphanGrace
	select {
	case verdict = <-ended:
	case grace = <-told:
	case <-signals:
	}
	_ = syscall.Kill(-pid, syscall.SIGTERM)
	select {
	case <-empty:
	case <-told:
	case <-time.After(grace):
	}
	// Killing a child makes its children ours, so kill in rounds. A process stuck in a driver is given up on.
	for limit := time.After(time.Minute); ; {
		for _, victim := range append(children(), -pid) {
			_ = syscall.Kill(victim, syscall.SIGKILL)
		}
		select {
		case <-empty:
			return verdict
		case <-limit:
			return verdict
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// reap waits for children. It sends the program's result to ended, and closes empty when no child is left.
func reap(program int, ended chan<- error, empty chan<- struct{}) {
	defer close(empty)
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return
		case pid != program:
		case status.Signaled():
			ended <- fmt.Errorf("was ended by signal %d (%s)", status.Signal(), status.Signal())
		case status.ExitStatus() != 0:
			ended <- fmt.Errorf("exited with status %d", status.ExitStatus())
		default:
			ended <- nil
		}
	}
}
