package probe

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/inet_diag.h and the kernel's TCP states.
const (
	stateEstablished = 1
	stateListen      = 10
	// getSockets is TCPDIAG_GETSOCK. Unlike its successor it lists IPv4 and IPv6
	// in one walk of the kernel's table, and that walk is most of the cost.
	getSockets  = 18
	requestSize = 60
	messageSize = 72

	attrFilter = 1
	attrInfo   = 2
	attrCgroup = 21

	opJump      = 1
	opLocalPort = 11
	// A filter's jumps have 16 bits.
	mostFilteredPorts = 5000
)

var native = binary.NativeEndian

// Listeners lists the listening TCP sockets. It needs no privilege.
func Listeners() (sockets []Socket, err error) {
	err = diagnose(newRequest(stateListen, unix.NLM_F_DUMP), func(s Socket) { sockets = append(sockets, s) })
	return sockets, err
}

// Connections lists the server's ends of the connections to a port.
func Connections(port int) (sockets []Socket, err error) {
	err = EachConnection([]uint16{uint16(port)}, func(s Socket) { sockets = append(sockets, s) })
	return sockets, err
}

// EachConnection visits the servers' ends of the connections to some ports.
func EachConnection(ports []uint16, visit func(Socket)) error {
	request := newRequest(stateEstablished, unix.NLM_F_DUMP)
	return diagnose(append(request, portFilter(ports[:min(len(ports), mostFilteredPorts)])...), visit)
}

// FindConnection looks one socket up by its two ends, which costs little.
func FindConnection(local, remote netip.AddrPort) (socket Socket, found bool) {
	request := newRequest(stateEstablished, 0)
	body := request[unix.NLMSG_HDRLEN:]
	body[0] = unix.AF_INET6
	if local.Addr().Is4() {
		body[0] = unix.AF_INET
	}
	binary.BigEndian.PutUint16(body[4:], local.Port())
	binary.BigEndian.PutUint16(body[6:], remote.Port())
	copy(body[8:24], local.Addr().AsSlice())
	copy(body[24:40], remote.Addr().AsSlice())
	native.PutUint64(body[44:], ^uint64(0)) // any cookie
	// With no such connection the kernel answers with an error, or with a listener on that port.
	_ = diagnose(request, func(s Socket) { socket, found = s, s.Remote == remote })
	return socket, found
}

// newRequest is a netlink header and a struct inet_diag_req.
func newRequest(state byte, flags uint16) []byte {
	request := make([]byte, unix.NLMSG_HDRLEN+requestSize)
	native.PutUint16(request[4:], getSockets)
	native.PutUint16(request[6:], unix.NLM_F_REQUEST|flags)
	body := request[unix.NLMSG_HDRLEN:]
	body[0] = unix.AF_INET
	body[3] = 1 << (attrInfo - 1)
	native.PutUint32(body[52:], 1<<state)
	return request
}

// portFilter is a program for the kernel that accepts sockets on any of the ports. Each
// step has a code, and how far to go on if it holds and if not. Reaching the end exactly accepts.
func portFilter(ports []uint16) []byte {
	const step = 4
	size := step + 3*step*len(ports) + step
	filter := native.AppendUint16(nil, uint16(size))
	filter = native.AppendUint16(filter, attrFilter)
	add := func(code, yes byte, no int) {
		filter = native.AppendUint16(append(filter, code, yes), uint16(no))
	}
	for _, port := range ports {
		add(opLocalPort, 2*step, 3*step)
		add(0, 0, int(port))
		add(opJump, step, size-len(filter))
	}
	add(opJump, step, 2*step)
	return filter
}

var replyBuffers = sync.Pool{New: func() any { return new([16 << 10]byte) }}

// diagnose asks the kernel's sock_diag, as ss does.
func diagnose(request []byte, visit func(Socket)) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return fmt.Errorf("sock_diag: %w", err)
	}
	defer unix.Close(fd)
	native.PutUint32(request, uint32(len(request)))
	err = unix.Sendto(fd, request, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK})
	if err != nil {
		return fmt.Errorf("sock_diag: %w", err)
	}
	buf := replyBuffers.Get().(*[16 << 10]byte)
	defer replyBuffers.Put(buf)
	for {
		n, err := unix.Read(fd, buf[:])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return fmt.Errorf("sock_diag: %w", err)
		}
		more, err := parseReply(buf[:n], visit)
		if !more {
			return err
		}
	}
}

// parseReply visits the sockets in one datagram, and says whether another follows.
func parseReply(reply []byte, visit func(Socket)) (more bool, err error) {
	for len(reply) >= unix.NLMSG_HDRLEN {
		size := int(native.Uint32(reply))
		if size < unix.NLMSG_HDRLEN || size > len(reply) {
			return false, errors.New("sock_diag: a message is cut short")
		}
		kind, flags, body := native.Uint16(reply[4:]), native.Uint16(reply[6:]), reply[unix.NLMSG_HDRLEN:size]
		endedBadly := kind == unix.NLMSG_DONE && len(body) >= 4 && native.Uint32(body) != 0
		switch {
		case kind == unix.NLMSG_ERROR, endedBadly:
			return false, errors.New("sock_diag: the kernel does not list TCP sockets")
		case kind == unix.NLMSG_DONE:
			return false, nil
		case len(body) >= messageSize:
			visit(parseSocket(body))
		}
		more = flags&unix.NLM_F_MULTI != 0
		reply = reply[min(aligned(size), len(reply)):]
	}
	return more, nil
}

func aligned(size int) int { return (size + 3) &^ 3 }

// parseSocket reads a struct inet_diag_msg and its attributes.
func parseSocket(m []byte) Socket {
	end := func(address, port []byte) netip.AddrPort {
		ip := netip.AddrFrom16([16]byte(address)).Unmap()
		if m[0] == unix.AF_INET {
			ip = netip.AddrFrom4([4]byte(address))
		}
		return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(port))
	}
	s := Socket{
		Local:  end(m[8:24], m[4:]),
		Remote: end(m[24:40], m[6:]),
		Cookie: native.Uint64(m[44:]),
		UID:    native.Uint32(m[64:]),
		Inode:  uint64(native.Uint32(m[68:])),
	}
	if m[1] == stateListen {
		s.Backlog = native.Uint32(m[56:])
	}
	for attrs := m[messageSize:]; len(attrs) >= 4; {
		size := int(native.Uint16(attrs))
		if size < 4 || size > len(attrs) {
			break
		}
		kind, value := native.Uint16(attrs[2:]), attrs[4:size]
		switch {
		case kind == attrInfo:
			s.readInfo(value, native.Uint32(m[60:]))
		case kind == attrCgroup && len(value) == 8:
			s.Cgroup = native.Uint64(value)
		}
		attrs = attrs[min(aligned(size), len(attrs)):]
	}
	return s
}

// readInfo takes a struct tcp_info, which is shorter on older kernels.
func (s *Socket) readInfo(raw []byte, unacknowledged uint32) {
	var info unix.TCPInfo
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&info)), unsafe.Sizeof(info)), raw) //nolint:gosec // a struct of plain numbers
	s.SegmentSize = info.Snd_mss
	s.Traffic = Traffic{
		SegmentsSent:      info.Data_segs_out,
		SegmentsReceived:  info.Data_segs_in,
		BytesSent:         info.Bytes_acked + uint64(unacknowledged),
		BytesReceived:     info.Bytes_received,
		SinceSent:         time.Duration(info.Last_data_sent) * time.Millisecond,
		SinceReceived:     time.Duration(info.Last_data_recv) * time.Millisecond,
		SinceAcknowledged: time.Duration(info.Last_ack_recv) * time.Millisecond,
	}
}
