package probe

import (
	"net/netip"
	"time"
)

// Socket is a TCP socket of this network namespace.
type Socket struct {
	Local, Remote netip.AddrPort
	// Inode is zero for a connection that its server has not accepted yet.
	Inode uint64
	// Cookie is never used for another socket.
	Cookie uint64
	UID    uint32
	// Cgroup is the id of its maker's cgroup; zero on kernels before 5.8.
	Cgroup uint64
	// Backlog counts the connections that a listener has not accepted yet.
	Backlog uint32
	// SegmentSize is the most data that it puts in one segment.
	SegmentSize uint32
	Traffic
}

// Traffic is what a connection has carried.
type Traffic struct {
	// SegmentsSent and SegmentsReceived count those that carried data.
	SegmentsSent, SegmentsReceived uint32
	BytesSent, BytesReceived       uint64
	// These are the times since the last data each way, and since the last
	// acknowledgement came. The kernel counts them in ticks of 1 to 10 ms.
	SinceSent, SinceReceived, SinceAcknowledged time.Duration
}

// Mirrored is the traffic as the connection's other end has it.
func (t Traffic) Mirrored() Traffic {
	return Traffic{
		SegmentsSent: t.SegmentsReceived, SegmentsReceived: t.SegmentsSent,
		BytesSent: t.BytesReceived, BytesReceived: t.BytesSent,
		SinceSent: t.SinceReceived, SinceReceived: t.SinceSent, SinceAcknowledged: t.SinceSent,
	}
}

// TCP is a network namespace's counts, which are far cheaper to read than its sockets.
type TCP struct {
	// Open counts the connections. If Segments, sent and received, is unchanged, so is every connection.
	Open, Segments int64
}
