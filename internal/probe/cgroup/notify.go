package cgroup

// Notice is what a group reported as it happened.
type Notice struct {
	// Counts are how much each has risen.
	Counts
	// Unread is set when the group had gone before it could be read.
	Unread bool
}
