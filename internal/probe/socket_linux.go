package probe

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/inet_diag.h and the kernel's TCP states.
const (
	stateEstablished = 1
	stateListen      = 10
	attrInfo         = 2
	attrCgroup       = 21
	requestSize      = 56
	messageSize      = 72
	sentOffset       = unsafe.Offsetof(unix.TCPInfo{}.Data_segs_out)
	receivedOffset   = unsafe.Offsetof(unix.TCPInfo{}.Data_segs_in)
)

var native = binary.NativeEndian

// Listeners lists the listening TCP sockets. It needs no privilege.
func Listeners() ([]Socket, error) {
	v4, err := diagnose(unix.AF_INET, stateListen, 0)
	v6, _ := diagnose(unix.AF_INET6, stateListen, 0) // IPv6 can be off
	return append(v4, v6...), err
}

// Connections lists the server's ends of the IPv4 connections to a port.
func Connections(port int) ([]Socket, error) { return diagnose(unix.AF_INET, stateEstablished, port) }

// diagnose asks the kernel's sock_diag, as ss does.
func diagnose(family, state byte, port int) ([]Socket, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, fmt.Errorf("sock_diag: %w", err)
	}
	defer unix.Close(fd)

	request := make([]byte, unix.NLMSG_HDRLEN+requestSize)
	native.PutUint32(request, uint32(len(request)))
	native.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	native.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	body := request[unix.NLMSG_HDRLEN:]
	body[0], body[1], body[2] = family, unix.IPPROTO_TCP, 1<<(attrInfo-1)
	native.PutUint32(body[4:], 1<<state)
	binary.BigEndian.PutUint16(body[8:], uint16(port))
	if err := unix.Sendto(fd, request, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return nil, fmt.Errorf("sock_diag: %w", err)
	}

	var sockets []Socket
	buf := make([]byte, 8<<10)
	for {
		n, err := unix.Read(fd, buf)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("sock_diag: %w", err)
		}
		messages, err := syscall.ParseNetlinkMessage(buf[:n])
		if err != nil {
			return nil, fmt.Errorf("sock_diag: %w", err)
		}
		for _, m := range messages {
			switch {
			case m.Header.Type == unix.NLMSG_ERROR, m.Header.Type == unix.NLMSG_DONE && len(m.Data) >= 4 && native.Uint32(m.Data) != 0:
				return nil, errors.New("sock_diag: the kernel does not list TCP sockets")
			case m.Header.Type == unix.NLMSG_DONE:
				return sockets, nil
			case len(m.Data) >= messageSize:
				sockets = append(sockets, parseSocket(m.Data))
			}
		}
	}
}

func parseSocket(m []byte) Socket {
	address := netip.AddrFrom16([16]byte(m[8:24])).Unmap()
	if m[0] == unix.AF_INET {
		address = netip.AddrFrom4([4]byte(m[8:12]))
	}
	s := Socket{
		Local:  netip.AddrPortFrom(address, binary.BigEndian.Uint16(m[4:])),
		Cookie: native.Uint64(m[44:]), UID: native.Uint32(m[64:]), Inode: uint64(native.Uint32(m[68:])),
	}
	for attrs := m[messageSize:]; len(attrs) >= 4; {
		size := int(native.Uint16(attrs))
		if size < 4 || size > len(attrs) {
			break
		}
		switch kind, value := native.Uint16(attrs[2:]), attrs[4:size]; {
		case kind == attrInfo && len(value) >= int(sentOffset)+4:
			s.SegmentsSent, s.SegmentsReceived = native.Uint32(value[sentOffset:]), native.Uint32(value[receivedOffset:])
		case kind == attrCgroup && len(value) == 8:
			s.Cgroup = native.Uint64(value)
		}
		attrs = attrs[min((size+3)&^3, len(attrs)):]
	}
	return s
}

// Owned picks the sockets that a process holds. Another user's descriptors
// cannot be read; then it picks those of the same user and cgroup, and is not certain.
func Owned(pid int, among []Socket) (sockets []Socket, certain bool) {
	sockets = slices.Clone(among)
	if links, ok := descriptors(pid); ok {
		return slices.DeleteFunc(sockets, func(s Socket) bool { return !links[fmt.Sprintf("socket:[%d]", s.Inode)] }), true
	}
	var owner unix.Stat_t
	if unix.Stat(procPath(pid, ""), &owner) != nil {
		return nil, false
	}
	cgroup := cgroupID(pid)
	return slices.DeleteFunc(sockets, func(s Socket) bool {
		return s.UID != owner.Uid || (s.Cgroup != 0 && cgroup != 0 && s.Cgroup != cgroup)
	}), false
}

func descriptors(pid int) (map[string]bool, bool) {
	entries, err := os.ReadDir(procPath(pid, "fd"))
	links := map[string]bool{}
	for _, entry := range entries {
		link, err := os.Readlink(procPath(pid, "fd/"+entry.Name()))
		if errors.Is(err, os.ErrPermission) { // root without CAP_SYS_PTRACE, as in a container
			return nil, false
		}
		links[link] = true
	}
	return links, err == nil
}

// A cgroup's id is the inode of its folder in the v2 hierarchy.
func cgroupID(pid int) uint64 {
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
