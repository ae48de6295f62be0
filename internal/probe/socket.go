package probe

import "net/netip"

// Socket is a TCP socket of this network namespace.
type Socket struct {
	Local netip.AddrPort
	Inode uint64
	// Cookie is never used for another socket.
	Cookie uint64
	UID    uint32
	// Cgroup is the id of its maker's cgroup; zero on kernels before 5.8.
	Cgroup uint64
	// SegmentsSent and SegmentsReceived count those that carried data.
	SegmentsSent, SegmentsReceived uint32
}
