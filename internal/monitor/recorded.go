package monitor

// The kinds of event that only history can tell of.
const (
	Reboot Kind = "reboot"
	// Gap is a span in which nothing was recorded.
	Gap Kind = "gap"
)
