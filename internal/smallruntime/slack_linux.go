package smallruntime

import (
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// timerSlack is how late the kernel may wake a thread that sleeps. Its default is 50 µs.
	timerSlack = time.Millisecond
	// relaxedVariable tells the program that it has started again.
	relaxedVariable = "LLMTOP_TIMERS_RELAXED"
)

// RelaxTimers starts the program again, in the same process, with timers that may be a millisecond late.
// Call it before anything is read or written.
//
// While any goroutine runs, the Go runtime's monitor thread wakes every 20 µs plus the slack, which is a quarter
// of the CPU time of a program that works in short bursts. A thread can set only its own slack, and that one
// exists before main: it can only inherit it.
func RelaxTimers() {
	if os.Getenv(relaxedVariable) != "" {
		_ = os.Unsetenv(relaxedVariable)
		return
	}
	self, err := os.Executable()
	if err != nil {
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(timerSlack), 0, 0, 0)
	if err == nil {
		_ = syscall.Exec(self, os.Args, append(os.Environ(), relaxedVariable+"=1")) // a refusal only costs CPU time
	}
}
