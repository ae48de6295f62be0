package netns

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Do calls f on a thread whose new sockets belong to a process's network. Nothing runs in that process's container.
func Do(pid int, f func() error) error {
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer home.Close()
	away, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err == nil {
		// Entering our own namespace first proves that the way back is open.
		err = unix.Setns(int(home.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			err = unix.Setns(int(away.Fd()), unix.CLONE_NEWNET)
		}
		away.Close()
	}
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	err = f()
	if stuck := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); stuck != nil {
		return errors.Join(err, stuck) // the thread stays locked, so that no other goroutine gets it
	}
	runtime.UnlockOSThread()
	return err
}
