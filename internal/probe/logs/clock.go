package logs

import (
	"time"

	"golang.org/x/sys/unix"
)

// MonotonicZero is the start of the clock that the kernel's log and systemd date by: the time
// of boot, and as much later as the machine has slept since.
func MonotonicZero() time.Time {
	var up unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &up) // this clock is always there
	return time.Now().Round(0).Add(-time.Duration(up.Nano()))
}
