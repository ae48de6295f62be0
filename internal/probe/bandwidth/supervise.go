package bandwidth

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"llmtop/internal/child"
	"llmtop/internal/crash"
)

// supervise runs a job in a child process, and ends it if it falls silent.
func supervise(ctx context.Context, j job, timeout time.Duration, each func(message)) error {
	self := "/proc/self/exe" // still this program after an upgrade has replaced its file
	if runtime.GOOS != "linux" {
		var err error
		self, err = os.Executable()
		if err != nil {
			return err
		}
	}
	argument, err := json.Marshal(j)
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	cmd := child.Command(running, self, ChildCommand, string(argument))
	cmd.Args[0] = "llmtop"
	// CUDA is to number the GPUs as nvidia-smi does.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "CUDA_VISIBLE_DEVICES=") })
	// NODEVICE_SELECT turns off Mesa's choice of a GPU, which the user may have set for games and which hides the others.
	cmd.Env = append(cmd.Env, "CUDA_DEVICE_ORDER=PCI_BUS_ID", "NODEVICE_SELECT=1")
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	// A process stuck in a driver can outlast SIGKILL, so only this goroutine waits for it.
	messages, ended := make(chan message), make(chan error, 1)
	crash.Go(func() {
		for lines := bufio.NewScanner(out); lines.Scan(); {
			var m message
			if json.Unmarshal(lines.Bytes(), &m) != nil {
				continue // a driver may print too
			}
			select {
			case messages <- m:
			case <-running.Done():
			}
		}
		ended <- cmd.Wait()
	})
	var last message
	for {
		select {
		case last = <-messages:
			each(last)
		case err := <-ended:
			return cmp.Or(ctx.Err(), outcome(last, err))
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(timeout):
			if j.GPU == nil {
				return fmt.Errorf("no progress for %s: the machine is overloaded", timeout)
			}
			return outcome(last, fmt.Errorf("%w for %s: see dmesg", errHung, timeout))
		}
	}
}

var errHung = errors.New("its driver does not answer")

// childError is a failure that the child has told of.
type childError struct {
	text     string
	noDriver bool
}

func (e *childError) Error() string { return e.text }

func lacksDriver(err error) bool {
	failure, told := errors.AsType[*childError](err)
	return told && failure.noDriver
}

// outcome goes by the child's last word, as a driver can still crash or hang while closing.
func outcome(last message, end error) error {
	switch {
	case last.Done:
		return nil
	case last.Error != "":
		return &childError{last.Error, last.NoDriver}
	case errors.Is(end, errHung):
		return end
	}
	return fmt.Errorf("the measuring process crashed (%w): see dmesg", cmp.Or(end, errors.New("it ended early")))
}
