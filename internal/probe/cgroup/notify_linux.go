package cgroup

import (
	"context"
	"encoding/binary"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"llmtop/internal/crash"
)

// Notify has the kernel report the group's kills and limit hits until ctx ends. A container's or
// a unit's group is removed moments after its last process, and takes its counts with it.
// It reports whether kills will be among them. On cgroup v1 they are not.
func (g Group) Notify(ctx context.Context, notice func(Notice)) (tellsKills bool) {
	dir := g.tree.locate(g.Path)
	if dir == "" || g.v1 {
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
