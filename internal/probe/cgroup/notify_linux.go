package cgroup

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"llmtop/internal/crash"
)

// Notify has the kernel report the group's kills and limit hits until ctx ends. A container's or
// a unit's group is removed moments after its last process, and takes its counts with it.
// It reports whether kills will be among them: cgroup v1 tells only of limit hits.
func (g Group) Notify(ctx context.Context, notice func(Notice)) (tellsKills bool) {
	dir := g.tree.locate(g.Path)
	if dir == "" {
		return false
	}
	if g.v1 {
		g.notifyV1(ctx, dir, notice)
		return false
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return false
	}
	changes := os.NewFile(uintptr(fd), "inotify")
	context.AfterFunc(ctx, func() { changes.Close() })
	if _, err := unix.InotifyAddWatch(fd, filepath.Join(dir, "memory.events"), unix.IN_MODIFY); err != nil {
		return false
	}
	instance := g.Instance()
	last, _ := g.Counts()
	crash.Go(func() {
		var event [unix.SizeofInotifyEvent]byte
		for {
			_, err := changes.Read(event[:])
			const maskOffset = 4
			if err != nil || binary.NativeEndian.Uint32(event[maskOffset:])&unix.IN_MODIFY == 0 {
				return
			}
			counts, ok := g.Counts()
			replaced := g.Instance() != instance && counts.beyond(last) == (Counts{})
			if !ok || replaced {
				notice(Notice{Unread: true})
				return
			}
			// The file also changes whenever page cache is reclaimed at a limit.
			if counts != last {
				notice(Notice{Counts: counts.beyond(last)})
				last = counts
			}
		}
	})
	return !g.tree.localCounts
}

// notifyV1 registers an eventfd, which any user may.
func (g Group) notifyV1(ctx context.Context, dir string, notice func(Notice)) {
	control, err := os.Open(filepath.Join(dir, "memory.oom_control"))
	if err != nil {
		return
	}
	defer control.Close()
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return
	}
	signals := os.NewFile(uintptr(fd), "eventfd")
	context.AfterFunc(ctx, func() { signals.Close() })
	register, err := os.OpenFile(filepath.Join(dir, "cgroup.event_control"), os.O_WRONLY, 0)
	if err != nil {
		return
	}
	defer register.Close()
	if _, err := fmt.Fprintf(register, "%d %d", fd, control.Fd()); err != nil {
		return
	}
	instance := g.Instance()
	crash.Go(func() {
		var count [8]byte
		removalSeen := false
		for {
			if _, err := signals.Read(count[:]); err != nil {
				return
			}
			hits := int64(binary.NativeEndian.Uint64(count[:]))
			// The group's removal is signalled too, once.
			if !removalSeen && g.Instance() != instance {
				removalSeen = true
				hits--
			}
			if hits > 0 {
				notice(Notice{Counts: Counts{LimitHits: hits}})
			}
		}
	})
}
