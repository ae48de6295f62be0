package probe

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"llmtop/internal/probe/sysfile"
)

// Owned picks the sockets that a process holds. Another user's descriptors
// cannot be read; then it picks those of the same user and cgroup, and is not certain.
func Owned(pid int, among []Socket) (sockets []Socket, certain bool) {
	sockets = slices.Clone(among)
	inodes, readable := SocketsOf(pid)
	if readable {
		return slices.DeleteFunc(sockets, func(s Socket) bool { return !slices.Contains(inodes, s.Inode) }), true
	}
	uid, exists := UserOf(pid)
	if !exists {
		return nil, false
	}
	cgroup := CgroupID(pid)
	return slices.DeleteFunc(sockets, func(s Socket) bool {
		otherCgroup := s.Cgroup != 0 && cgroup != 0 && s.Cgroup != cgroup
		return s.UID != uid || otherCgroup
	}), false
}

// SocketsOf lists the inodes of a process's sockets. Another user's cannot be read.
func SocketsOf(pid int) (inodes []uint64, readable bool) {
	dir, err := os.Open(procPath(pid, "fd"))
	if err != nil {
		return nil, false
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	fd := int(dir.Fd())
	var link [32]byte
	for _, name := range names {
		n, err := unix.Readlinkat(fd, name, link[:])
		if errors.Is(err, os.ErrPermission) { // root without CAP_SYS_PTRACE, as in a container
			return nil, false
		}
		number, isSocket := strings.CutPrefix(string(link[:max(n, 0)]), "socket:[")
		if isSocket {
			inode, _ := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64)
			inodes = append(inodes, inode)
		}
	}
	return inodes, err == nil
}

// UserOf is the user that a process runs as.
func UserOf(pid int) (uid uint32, exists bool) {
	var folder unix.Stat_t
	err := unix.Stat(procPath(pid, ""), &folder)
	return folder.Uid, err == nil
}

// PIDs lists the processes, the lowest first.
func PIDs() []int { return listPIDs() }

// CommandOf is the kernel's short name for a process, and its command line.
func CommandOf(pid int) (name string, args []string) {
	p, _ := readProcess(pid)
	return p.Name, readArgs(pid)
}

// CgroupID is the id of a process's cgroup: the inode of its folder in the v2 hierarchy.
func CgroupID(pid int) uint64 {
	text, _ := os.ReadFile(procPath(pid, "cgroup"))
	for line := range strings.Lines(string(text)) {
		path, ok := strings.CutPrefix(strings.TrimSpace(line), "0::")
		if !ok {
			continue
		}
		for _, mount := range []string{"/sys/fs/cgroup/unified", "/sys/fs/cgroup"} {
			var folder unix.Stat_t
			if unix.Access(mount+"/cgroup.controllers", unix.F_OK) == nil && unix.Stat(mount+path, &folder) == nil {
				return folder.Ino
			}
		}
	}
	return 0
}

// SameNetwork reports whether a process's loopback is ours. Its ns/net link is
// closed to other users, but each namespace has its own inodes under net/.
func SameNetwork(pid int) bool {
	theirs, err := os.Stat(procPath(pid, "net/dev"))
	ours, errOurs := os.Stat("/proc/thread-self/net/dev") // the main thread can be in a container's
	return err != nil || errOurs != nil || os.SameFile(theirs, ours)
}

// NetworkOf tells network namespaces apart, as SameNetwork does. It is zero for a process that has ended.
func NetworkOf(pid int) uint64 {
	var file unix.Stat_t
	if unix.Stat(procPath(pid, "net/dev"), &file) != nil {
		return 0
	}
	return file.Ino
}

// ReadTCP counts in a process's network, or in ours for a PID of zero.
func ReadTCP(pid int) (tcp TCP, ok bool) {
	path := "/proc/thread-self/net/snmp"
	if pid != 0 {
		path = procPath(pid, "net/snmp")
	}
	var buf [4096]byte
	text := sysfile.Read(buf[:], path)
	// The first such line has the names, and the second the values.
	line, _, _ := bytes.Cut(text[bytes.LastIndex(text, []byte("\nTcp: "))+1:], []byte("\n"))
	const currEstab, inSegs, outSegs = 9, 10, 11
	values := bytes.Fields(line)
	if len(values) <= outSegs {
		return TCP{}, false
	}
	return TCP{Open: number(values[currEstab]), Segments: number(values[inSegs]) + number(values[outSegs])}, true
}
